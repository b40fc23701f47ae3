// The form that requests a job. It sends what was typed: the service does all the checking.
(() => {
  const { API, showError } = window.AnabranchJobs;
  const forms = document.querySelectorAll(".job-request form");

  function showAnalysis() {
    const chosen = document.querySelector(".job-request .choices :checked")?.value;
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
      if (sending.status === 202) location.assign(`${Anabranch.root}jobs/${sending.response.id}`);
      else showError(form, sending.response?.detail ?? "The service did not answer. Try again.");
    };
    showError(form, "");
    button.disabled = true;
    bar.hidden = false;
    sending.send(request(form));
  }

  document.querySelector(".job-request .choices")?.addEventListener("change", showAnalysis);
  // Going back restores the radio buttons with no change event.
  window.addEventListener("pageshow", showAnalysis);
  for (const form of forms) {
    form.addEventListener("change", () => showSource(form));
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      submit(form);
    });
    showSource(form);
  }
})();
