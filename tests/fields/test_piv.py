import numpy as np
import pytest

from anabranch import InputError
from anabranch.fields import vector_field
from anabranch_connectors.fields import open_fields

X, Y = np.meshgrid(8.5 + 16 * np.arange(5), 4.25 + 8 * np.arange(4))
U, V = X / 4 - Y, 1.5 + X * Y / 8
BAD = (X[0, 1] == X) & (Y[2, 0] == Y)


def table(*columns, separator=" ", order=slice(None)):
    rows = np.column_stack([np.broadcast_to(column, X.shape).ravel() for column in columns])[order]
    return "".join(separator.join(f"{cell:.10g}" for cell in row) + "\n" for row in rows)


def read(folder, text):
    (folder / "field.txt").write_bytes(text.encode())
    return vector_field(open_fields(folder / "field.txt"))


ZEROED = (X, Y, U * ~BAD, V * ~BAD)
OPENPIV = "# x\ty\tu\tv\tflags\tmask\n" + table(X, Y, U, V, BAD, 0, separator="\t")
FORMS = {
    "OpenPIV": OPENPIV,
    "OpenPIV, masked": "# x y u v flags mask\n" + table(X, Y, U, V, 0, BAD),
    "OpenPIV, no header": table(X, Y, U, V, 1.3 + X, BAD),
    "Windows": "\ufeff" + OPENPIV.replace("\n", "\r\n") + "\r\n\r\n",
    "minus signs": OPENPIV.replace("-", "\N{MINUS SIGN}"),
    "spreadsheet": 'Run 12;;;\n\n"v";"u";"y";"x"\n'
    + table(np.where(BAD, np.nan, V), U, Y, X, separator=";").replace(".", ",").replace("nan", "")
    + ";;;\n",
    "pandas": ",x,y,u,v,flag\n" + table(np.arange(20).reshape(4, 5), X, Y, U, V, BAD, separator=","),
    "speed first": "x,y,Velocity,u,v,Status\n" + table(X, Y, np.hypot(U, V), U, V, BAD, separator=","),
    "speed as V": "x y V Vx Vy Vx_std flag\n" + table(X, Y, np.hypot(U, V), U, V, 0.1, BAD),
    "DaVis, with a line of units": "v;u;x;y;isValid\n[m/s];[m/s];[mm];[mm];\n"
    + table(V, U, X, Y, ~BAD, separator=";"),
    "row left out": table(X, Y, U, V, order=~BAD.ravel()),
    "shuffled": table(X, Y, U, V, BAD, order=np.random.default_rng(0).permutation(20)),
    "TSI": 'TITLE="a b" VARIABLES="X mm", "Y mm", "U m/s", "V m/s", "CHC", ZONE I=5, J=4, F=POINT\n'
    + table(X, Y, U, V, 1 - 2 * BAD, separator=", ", order=slice(None, None, -1)),
    "DaVis 8": '#DaVis 8.1.2 2D-vector 16 5 4 "position" "mm" "position" "mm" "velocity" "m/s"\n'
    + table(*ZEROED, separator="\t").replace(".", ","),
    "DaVis 10": "x [mm];y [mm];Velocity u [m/s];Velocity v [m/s];Velocity |V| [m/s]\n"
    + table(*ZEROED, 1, separator=";"),
    "DaVis, Tecplot": 'TITLE = "B1"\nVARIABLES = "x [mm]", "y [mm]", "Vx [m/s]", "Vy [m/s]", "isValid"\n'
    'ZONE T="Frame 0", I=5, J=4, F=POINT\n' + table(X, Y, U, V, ~BAD),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_the_same_field(tmp_path, form):
    field = read(tmp_path, FORMS[form])
    np.testing.assert_array_equal([field.read("u"), field.read("v")], np.where(BAD, np.nan, [U, V]))
    np.testing.assert_array_equal(field.grid.x, X[0])
    np.testing.assert_array_equal(field.grid.y, Y[:, 0])
    assert field.scales == ((1000, 1000) if form.startswith(("TSI", "DaVis")) else (1, 1))


def test_exact_zeros_are_vectors_unless_davis_wrote_them(tmp_path):
    assert read(tmp_path, table(*ZEROED)).read("u")[BAD] == 0


def test_a_whole_line_of_the_grid_may_be_left_out(tmp_path):
    field = read(tmp_path, table(X, Y, U, V, order=(X[0, 2] != X).ravel()))
    np.testing.assert_array_equal(field.read("u"), np.where(X[0, 2] == X, np.nan, U))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (OPENPIV.replace("\n8.5", "\nabout 8.5", 1), 'line 2: column 1 holds "about"'),
        (OPENPIV.replace("\n8.5", "\nn/a", 1), "line 2: column 1 is empty"),
        (OPENPIV.replace("1.875", "#DIV/0!", 1), 'line 3: column 3 holds "#DIV/0!"'),
        (OPENPIV + "1\t2\t3\t4\t5\t6\t7\n", "line 22: the number of columns changes"),
        (OPENPIV + table(X, Y, U, V, 0, 0, separator="\t"), "more than one vector at a position"),
        ("x,y,u,v\n", "no lines of numbers"),
        ("x,y,speed,angle\n" + table(X, Y, U, V, separator=","), "has x, y, speed, angle"),
        ("lon,lat,knots,heading\n" + table(X, Y, U, V, separator=","), "has lon, lat, knots, heading"),
        ("x y dx dy vx vy\n" + table(X, Y, U, V, U, V), "more than one vector: dx, dy"),
        ('VARIABLES="x","y","u","v"\nZONE F=BLOCK\n' + table(X, Y, U, V), "BLOCK order"),
        (table(X, Y, U), "3 columns"),
        (table(X, Y, 0, U, V, U), "may be z or u"),
        (table(*np.random.default_rng(0).random((4, 4, 5))), "scattered"),
    ],
    ids=range(13),
)
def test_a_wrong_table_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)
