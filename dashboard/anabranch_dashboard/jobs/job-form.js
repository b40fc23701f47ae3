// The form that requests a job. It sends what was typed: the service does all the checking.
(() => {
  const { API, showError } = window.AnabranchJobs;
  const panel = document.querySelector(".job-request");
  if (!panel) return;
  const forms = panel.querySelectorAll("form");

  function showAnalysis() {
    const chosen = panel.querySelector(".choices :checked").value;
    forms.forEach((form) => (form.hidden = form.dataset.analysis !== chosen));
  }

  // An option left empty takes its default, which an example may replace.
  function showSource(form) {
    const source = form.elements.source.value;
    for (const fieldset of form.querySelectorAll("[data-source]")) {
      fieldset.hidden = fieldset.disabled = fieldset.dataset.source !== source;
    }
    const example = form.elements.example.selectedOptions[0].dataset;
    form.querySelector("[data-source=example] small").textContent = example.description;
    const defaults = source === "example" ? JSON.parse(example.options) : {};
    for (const field of form.querySelectorAll("[data-option]")) {
      const value = defaults[field.dataset.option] ?? field.dataset.default;
      if (field.options) field.options[0].text = `${value || "not set"} (default)`;
      else field.placeholder = value;
    }
  }

  function request(form) {
    const data = new FormData(form), options = {};
    data.delete("source");
    data.set("analysis", form.dataset.analysis);
    for (const { name } of form.querySelectorAll("[data-several]")) {
      const cuts = data.get(name).split(";");
      data.delete(name);
      cuts.forEach((cut) => data.append(name, cut.trim()));
    }
    for (const field of form.querySelectorAll("[data-option]")) {
      if (field.value.trim()) options[field.dataset.option] = field.value.trim();
    }
    data.set("options", JSON.stringify(options));
    return data;
  }

  // Unlike fetch, XMLHttpRequest tells how far an upload is.
  function submit(form) {
    const button = form.querySelector(".submit button"), bar = form.querySelector(".submit progress");
    const sending = new XMLHttpRequest();
    sending.open("POST", API);
    sending.responseType = "json";
    sending.upload.onprogress = ({ loaded, total }) => (bar.value = loaded / total);
    sending.upload.onload = () => bar.removeAttribute("value");
    sending.onloadend = () => {
      button.disabled = false;
      bar.hidden = true;
      if (sending.status !== 202) return showError(form, sending.response?.detail ?? "The service did not answer. Try again.");
      // Back then leads to this request, with its upload.
      history.replaceState(null, "", `?again=${sending.response.id}`);
      location.assign(`${Anabranch.root}jobs/${sending.response.id}`);
    };
    showError(form, "");
    button.disabled = true;
    bar.hidden = false;
    sending.send(request(form));
  }

  const controls = (form) => form.querySelectorAll("select, input:not([type=hidden])");
  // The upload and the list of the server's files have one name.
  const keyOf = ({ name, type, dataset }) => (dataset.option ? `option ${dataset.option}` : type === "file" ? `upload ${name}` : name);

  function valueOf(control) {
    if (control.type === "file") return [...control.files];
    return control.multiple ? [...control.selectedOptions].map((option) => option.value) : control.value;
  }

  function fill(control, value) {
    if (control.type === "radio") {
      if (control.value === value) control.checked = true;
    } else if (control.type === "file") {
      const chosen = new DataTransfer();
      value.forEach((file) => chosen.items.add(file));
      control.files = chosen.files;
    } else if (control.options) {
      for (const option of control.options) option.selected = [value].flat().includes(option.value);
    } else {
      control.value = value;
    }
    if (value.length) control.closest("details")?.setAttribute("open", "");
  }

  // The tab keeps the form over Back, and over the reload after a restart. Its storage cannot hold chosen files,
  // so the history's state holds a copy with them.
  const STORED = `job form ${location.pathname}${location.search}`;

  function remember() {
    const entries = { analysis: panel.querySelector(".choices :checked").value };
    for (const form of forms) {
      const set = [...controls(form)].filter((control) => control.type !== "radio" || control.checked);
      entries[form.dataset.analysis] = Object.fromEntries(set.map((control) => [keyOf(control), valueOf(control)]));
    }
    sessionStorage.setItem(STORED, JSON.stringify(entries, (key, value) => (key.startsWith("upload ") ? undefined : value)));
    history.replaceState({ entries }, "");
  }

  function restore() {
    const entries = history.state?.entries ?? JSON.parse(sessionStorage.getItem(STORED) ?? panel.dataset.entries);
    if (entries.analysis) panel.querySelectorAll(".choices input").forEach((radio) => fill(radio, entries.analysis));
    for (const form of forms) {
      for (const control of controls(form)) {
        const value = entries[form.dataset.analysis]?.[keyOf(control)];
        if (value !== undefined) fill(control, value);
      }
    }
    show();
  }

  function show() {
    showAnalysis();
    forms.forEach(showSource);
  }

  for (const form of forms) {
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      submit(form);
    });
  }
  panel.addEventListener("input", remember);
  panel.addEventListener("change", show);
  restore();
})();
