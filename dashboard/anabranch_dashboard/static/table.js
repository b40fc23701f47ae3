// The one table of records. stream/table.py describes its content.
"use strict";

const RecordTable = (() => {
  const PER_PAGE = 25;
  const FILTERS = ["cluster", "key", "where", "search", "sort", "skip", "columns", "within"];
  const text = (value) => String(value).replace(/[&<>"]/g, (letter) => `&#${letter.charCodeAt(0)};`);
  const count = (value) => value.toLocaleString("en-US");
  const go = (changes) => `data-go="${text(new URLSearchParams(changes))}"`;
  const link = (changes, html, more = "") => `<a href="?${text(new URLSearchParams(changes))}" ${go(changes)} ${more}>${html}</a>`;
  const conditions = (focus) => focus.get("where")?.split("\n").filter((line) => line.includes("=")) ?? [];
  const narrowed = (focus, condition) => ({ where: [...new Set([...conditions(focus), condition])].join("\n") });

  // After a dot comes the step to the next row, which keeps the link to a large selection short.
  function unpackRows(packed) {
    return (packed?.split(",") ?? []).flatMap((run) => {
      let row = 0;
      return run.split(".").map((step) => (row += Number(step)));
    });
  }

  function packRows(rows) {
    return rows.toSorted((a, b) => a - b).map((row, index, sorted) => row - (sorted[index - 1] ?? 0)).join(".");
  }

  // A report has no service to ask, so it filters, sorts and pages the records that it holds.
  function queried(table, focus, selection) {
    const place = (name) => table.columns.findIndex(([label, kind]) => kind === "text" && label === name);
    const texts = table.columns.flatMap(([, kind], index) => (kind === "text" ? [index] : []));
    const search = focus.get("search")?.toLowerCase();
    const allowed = Map.groupBy(conditions(focus), (condition) => condition.split("=", 1)[0]);
    let lines = table.lines.filter(([row, , cluster, , cells]) =>
      (!selection.size || selection.has(row)) &&
      (!focus.has("cluster") || cluster === Number(focus.get("cluster"))) &&
      (!search || texts.some((index) => cells[index].toLowerCase().includes(search))) &&
      [...allowed].every(([name, offered]) => offered.includes(`${name}=${cells[place(name)]}`)));
    const sort = focus.get("sort") ?? table.sort;
    const by = table.columns.findIndex(([, , key]) => key === sort.replace(/^-/, ""));
    if (by >= 0 && sort !== table.sort) {
      const numeric = ["row", "number", "variable"].includes(table.columns[by][1]);
      const value = (line) => (numeric ? parseFloat(line[4][by].replaceAll(",", "")) : line[4][by]);
      const compare = numeric ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
      const sign = sort.startsWith("-") ? -1 : 1;
      lines = lines.toSorted((a, b) => Number.isNaN(value(a)) - Number.isNaN(value(b)) || sign * compare(value(a), value(b)));
    }
    const skip = Number(focus.get("skip")) || 0;
    const held = table.lines.length < table.total ? `This report holds ${count(table.lines.length)} of these ${count(table.total)} records, and lists, sorts and searches only those.` : "";
    const chips = [...(table.chips ?? [])];
    if (selection.size) chips.unshift([`${count(selection.size)} selected record${selection.size > 1 ? "s" : ""}`, "rows="]);
    if (focus.has("cluster") && !chips.some(([, lift]) => lift === "cluster=")) chips.push([`Cluster ${focus.get("cluster")}`, "cluster="]);
    return { ...table, lines: lines.slice(skip, skip + PER_PAGE), total: lines.length, skip, sort, chips, note: `${held} ${table.note ?? ""}`.trim() };
  }

  function heading([name, kind, key], { sort, total }) {
    const numeric = kind === "row" || kind === "number" || kind === "variable";
    const order = !key ? "" : sort === key ? "ascending" : sort === `-${key}` ? "descending" : "";
    const next = order === "descending" || (!order && (!numeric || kind === "row")) ? key : `-${key}`;
    const label = key && total !== undefined ? `<button ${go({ sort: next })} title="Sort by it">${text(name)}</button>` : text(name);
    return `<th class="${numeric ? "number" : ""}" ${order && `aria-sort="${order}"`}>${label}</th>`;
  }

  function cell([name, kind], value, [, shown, cluster, blame], table, focus) {
    const filters = table.total !== undefined;
    if (kind === "variable") return `<td class="${blame.includes(name) ? "blamed" : "number"}">${value}</td>`;
    if (kind === "number") return `<td class="number">${value}</td>`;
    if (kind === "row") return `<td class="number">${shown ? link(shown, value, 'title="Show it in its group"') : value}</td>`;
    if (kind === "verdict") {
      const label = filters && cluster >= 0 ? link({ cluster }, value, 'class="filter" title="Only this cluster"') : value;
      return `<td><i class="swatch" style="background: ${table.colours[cluster]}"></i>${label}</td>`;
    }
    const whole = kind === "text" && filters && value && !value.endsWith("…") && !/[\n\r]/.test(value) && !name.includes("=");
    return `<td class="text" ${value.length > 30 ? `title="${text(value)}"` : ""}>${whole ? link(narrowed(focus, `${name}=${value}`), text(value), 'class="filter" title="Only records with this value"') : text(value)}</td>`;
  }

  function toolbar(table, focus, api) {
    const field = (name, label) => `<input type="search" data-id="${name}" data-typed="${name}" value="${text(focus.get(name) ?? "")}" placeholder="${label}" aria-label="${label}">`;
    const texts = table.columns.filter(([name, kind]) => kind === "text" && !name.includes("="));
    const options = texts.map(([name]) => `<option value="${text(name)}">${text(name)}</option>`).join("");
    const lifted = (condition) => ({ where: conditions(focus).filter((other) => other !== condition).join("\n") });
    const chips = [...(table.chips ?? []), ...conditions(focus).map((condition) => [condition.replace("=", " is "), lifted(condition)])];
    const file = (format, label) => `<a class="button" href="${text(`${api}/records?${table.export}&format=${format}`)}" download>${label}</a>`;
    return `<div class="controls" data-id="tools">
      ${field("search", "Search the text")}${field("columns", "Variable names")}
      <form class="switch" data-id="filter" data-filter><select name="column" aria-label="Filter by"><option value="">Cluster</option>${options}</select>
        <input name="value" placeholder="is…" aria-label="Value" required autocomplete="off"><button>Filter</button></form>
      ${chips.map(([words, lift]) => `<button class="lift" ${go(lift)} title="Lift this filter">${text(words)} ✕</button>`).join("")}
      ${api ? `<span class="exports" data-id="exports">Export all ${count(table.total)} ${file("csv", "CSV")}${file("parquet", "Parquet")}</span>` : ""}
    </div>`;
  }

  function pager({ skip = 0, total, lines }) {
    const range = lines.length < total ? `${lines.length ? `${count(skip + 1)} to ${count(skip + lines.length)}` : "None"} of ` : "";
    const button = (label, to, possible) => `<button ${go({ skip: to || "" })} ${possible ? "" : "disabled"}>${label}</button>`;
    const steps = `<span class="switch">${button("‹ Previous", Math.max(0, skip - PER_PAGE), skip)}${button("Next ›", skip + PER_PAGE, skip + PER_PAGE < total)}</span>`;
    return `<span class="controls"><span class="total">${range}${count(total)} record${total === 1 ? "" : "s"}</span>${range && steps}</span>`;
  }

  // `api` is the stream's URL in the API, and is empty in a report.
  function draw(given, focus, api, selectable) {
    const listed = given.total !== undefined;
    const table = api || !listed ? given : queried(given, focus, new Set(selectable ? unpackRows(focus.get("rows")) : []));
    const wanted = listed ? (focus.get("columns") ?? "").toLowerCase() : "";
    const shown = table.columns.flatMap(([name, kind], index) => (kind !== "variable" || name.toLowerCase().includes(wanted) ? [index] : []));
    const row = (line) => `<tr data-id="${line[0]}" data-row="${line[0]}">${shown.map((at) => cell(table.columns[at], line[4][at], line, table, focus)).join("")}</tr>`;
    const body = `<div class="scroll records" data-id="records" tabindex="0"><table><thead><tr>${shown.map((at) => heading(table.columns[at], table)).join("")}</tr></thead>
      <tbody>${table.lines.map(row).join("")}</tbody></table></div>`;
    return `${table.title ? `<div class="titlebar" data-id="title"><h3>${text(table.title)}</h3>${listed ? pager(table) : ""}</div>` : ""}
      ${listed ? toolbar(table, focus, api) : ""}${table.note ? `<p class="key" data-id="note">${text(table.note)}</p>` : ""}
      ${table.lines.length ? body : listed ? '<p class="empty">No record matches.</p>' : ""}`;
  }

  // The change of focus that the filter's form asks for.
  function filterOf(form, focus) {
    const { column, value } = Object.fromEntries(new FormData(form));
    return column ? narrowed(focus, `${column}=${value}`) : { cluster: /\d+/.exec(value)?.[0] ?? "" };
  }

  return { FILTERS, draw, filterOf, packRows, unpackRows };
})();
