// Lists of jobs, a job's progress and the buttons that act on jobs, all through the HTTP API.
// Users' text reaches the page only as textContent.
window.AnabranchJobs = (() => {
  const API = `${Anabranch.root}api/v1/jobs`;
  const TONES = { running: "info", done: "good", failed: "bad" };
  const refreshers = [];

  async function call(method, path, body) {
    const options = body ? { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } } : {};
    const response = await fetch(API + path, { method, ...options });
    const answer = response.status === 204 ? null : await response.json();
    if (!response.ok) throw Object.assign(new Error(answer.detail), { status: response.status });
    return answer;
  }

  // Messages name a command's flags. On a page each is a box of the form, but for those of the service itself.
  const FLAG = /(?<![\w-])([Pp]ass )?--(?!job-|allow-folder|max-upload)([a-z][a-z-]*)(?: ([^\s=]+=\S*[\w/]|[A-Z][A-Z\d,]+\b))?/g;

  function inFormWords(message) {
    return message.replace(FLAG, (_, pass, flag, value) => {
      const box = `the “${flag[0].toUpperCase()}${flag.slice(1).replaceAll("-", " ")}” box`;
      const verb = pass ? `${pass[0] === "P" ? "U" : "u"}se ` : "";
      return verb + (value ? `${value} in ${box}` : box);
    }).replace(/” box (?=[^\s=]+=\S+ in the “)/g, "” box and ").replace(/(^|\. )the “/g, "$1The “");
  }

  function showError(within, message) {
    const notice = within.querySelector(".job-error");
    notice.textContent = inFormWords(message);
    notice.hidden = !message;
  }

  function duration(seconds) {
    if (seconds < 100) return `${Math.max(1, Math.round(seconds))} s`;
    return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
  }

  function sentence(job) {
    if (job.state === "queued") return "Waiting for a worker";
    if (job.state !== "running") return job.error ? inFormWords(job.error) : job.headline ?? "";
    const left = job.seconds_left === null ? "" : `, about ${duration(job.seconds_left)} left`;
    const attempt = job.attempts > 1 ? ` (attempt ${job.attempts})` : "";
    return `${job.stage}: ${Math.floor(job.progress * 100)}%${left}${attempt}`;
  }

  // Writing a text that has not changed would end the reader's selection of it.
  function write(element, text) {
    if (element.textContent !== text) element.textContent = text;
  }

  function showMeter(meter, job) {
    const bar = meter.querySelector("progress");
    bar.hidden = job.finished;
    bar.value = job.progress;
    write(meter.querySelector("p"), sentence(job));
  }

  function showRow(row, job) {
    const link = row.querySelector("a"), badge = row.querySelector(".badge"), button = row.querySelector("button");
    link.href = `${Anabranch.root}jobs/${job.id}`;
    write(link, `${job.analysis[0].toUpperCase()}${job.analysis.slice(1)} analysis of ${job.source}`);
    badge.className = `badge ${TONES[job.state] ?? ""}`;
    write(badge, job.state);
    const submitted = new Date(job.submitted).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
    write(row.querySelector("time"), submitted);
    Object.assign(button.dataset, { job: job.id, action: job.finished ? "delete" : "cancel" });
    write(button, job.finished ? "Delete" : "Cancel");
    showMeter(row.querySelector(".job-meter"), job);
  }

  // `refresh` returns the milliseconds until it is next due. The shell reports a lost connection.
  function repeat(refresh) {
    let timer;
    async function step() {
      const offline = !document.getElementById("connection").hidden;
      const delay = document.hidden || offline ? 1000 : await refresh().catch(() => 3000);
      clearTimeout(timer);
      timer = setTimeout(step, delay);
    }
    refreshers.push(step);
    step();
  }

  // Rows are updated in place, so that a click never lands on a row that is being replaced.
  function keepList(panel) {
    const list = panel.querySelector("ul"), older = panel.querySelector(".older");
    const blank = panel.querySelector("template").content.firstElementChild;
    let limit = Number(panel.dataset.rows), rows = new Map();
    older?.addEventListener("click", () => {
      limit = Math.min(2 * limit, 10000);
      refreshers.forEach((refresh) => refresh());
    });
    repeat(async () => {
      const { items, next } = await call("GET", `?limit=${limit}`);
      const before = [...rows.keys()].join();
      rows = new Map(items.map((job) => [job.id, rows.get(job.id) ?? blank.cloneNode(true)]));
      items.forEach((job) => showRow(rows.get(job.id), job));
      if ([...rows.keys()].join() !== before) list.replaceChildren(...rows.values());
      panel.querySelector(".empty").hidden = items.length > 0;
      if (older) older.hidden = next === null;
      return items.every((job) => job.finished) ? 3000 : 500;
    });
  }

  function follow(meter) {
    repeat(async () => {
      const gone = (error) => (error.status === 404 ? { finished: true } : Promise.reject(error));
      const job = await call("GET", `/${meter.dataset.follow}`).catch(gone);
      if (!job.finished) {
        showMeter(meter, job);
        return 250;
      }
      location.reload();
      return 60000;
    });
  }

  const ACTIONS = {
    cancel: ({ job }) => call("POST", `/${job}/cancel`),
    async delete({ job }) {
      if (!confirm("Delete this job, with its uploads and its result?")) return;
      await call("DELETE", `/${job}`);
      if (location.pathname === `${Anabranch.root}jobs/${job}`) location.assign(`${Anabranch.root}jobs`);
    },
    async feed({ job, analysis }) {
      location.assign(`${Anabranch.root}jobs/${(await call("POST", "", { analysis, job })).id}`);
    },
  };

  document.addEventListener("click", async ({ target }) => {
    const button = target.closest("button[data-job]");
    if (!button) return;
    const within = button.closest(".job-list, .title-row");
    button.disabled = true;
    try {
      showError(within, "");
      await ACTIONS[button.dataset.action](button.dataset);
      refreshers.forEach((refresh) => refresh());
    } catch (error) {
      showError(within, error.message);
    } finally {
      button.disabled = false;
    }
  });
  for (const notice of document.querySelectorAll(".notice")) {
    for (const node of notice.childNodes) if (node instanceof Text) node.data = inFormWords(node.data);
  }
  document.querySelectorAll(".job-list").forEach(keepList);
  document.querySelectorAll("[data-follow]").forEach(follow);
  return { API, showError };
})();
