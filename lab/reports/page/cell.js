// The address names the open cell, so that Back closes it and a link can point at one failure.
const dialog = document.getElementById("cell");
let opener = null;

function logView(side) {
  const stretches = data.logs[side.log];
  if (!Array.isArray(stretches)) return html("p", { class: "faint" }, stretches ?? "There is no log.");
  if (!stretches.length) return html("p", { class: "faint" }, "The log is empty.");
  const view = html("div", { class: "log", tabindex: 0, role: "region", "aria-label": "Log" });
  let next = 1;
  for (const { first, lines } of stretches) {
    if (first > next) view.append(html("div", { class: "gap" }, `${(first - next).toLocaleString("en")} lines left out`));
    lines.forEach((text, index) => {
      const line = html("div", { "data-line": first + index }, text);
      if (first + index === side.line) line.className = "first-error";
      view.append(line);
    });
    next = first + lines.length;
  }
  return view;
}

function figureTable(cell) {
  const names = [...new Set(cell.sides.flatMap((side) => Object.keys(side.figures)))];
  const rows = names.map((name) => [name, ...cell.sides.map((side) => side.figures[name] ?? "")]);
  return table(["figure", ...cell.sides.map((side) => side.side ?? "value")], rows.filter((row) => row.slice(1).join("")));
}

function openCell(number, wanted) {
  const cell = data.cells[number];
  const side = cell.sides.find((one) => one.side === wanted) ?? cell.sides.at(-1);
  function choice(one) {
    const onclick = () => location.replace(`#cell-${number}${one.side === "base" ? "-base" : ""}`);
    return html("button", { type: "button", "aria-pressed": one === side, onclick }, `${one.side}: `, badge(one.mark));
  }
  const log = logView(side);
  const plots = plotsOf(cell);
  const titled = (title, body) => [html("h3", {}, title), body];
  const bar = html(
    "div",
    { class: "bar" },
    html("h2", { id: "cell-title" }, badge(cell.mark), ` ${cell.name} on ${cell.place}`),
    cell.sides.length > 1 && cell.sides.map(choice),
    html("button", { type: "button", onclick: () => dialog.close() }, "Close"),
  );
  const body = html(
    "div",
    {},
    [side.reason, ...side.notes].map((text) => text && html("p", {}, text)),
    side.difference && [html("p", {}, "Against base:"), html("pre", { tabindex: 0 }, side.difference)],
    side.excerpt && !(side.line && log.matches(".log")) && html("pre", { tabindex: 0 }, side.excerpt),
    side.log && html("p", { class: "faint" }, side.log),
    log,
    html("pre", { class: "command" }, side.command),
    side.backtrace && titled("Backtrace", html("pre", { tabindex: 0 }, side.backtrace)),
    plots.length > 0 && titled("Plots", gallery(plots, (one) => one.name)),
    cell.cases.length > 0 && titled("Cases", caseTable(casesOf([number]), { withCell: false })),
    titled("Figures", figureTable(cell)),
  );
  dialog.replaceChildren(bar, body);
  if (!dialog.open) dialog.showModal();
  const error = log.querySelector(".first-error");
  log.scrollTop = error ? error.offsetTop - log.clientHeight / 3 : log.scrollHeight;
  (log.matches(".log") ? log : bar.lastChild).focus({ preventScroll: true });
  dialog.scrollTop = 0;
}

function followAddress() {
  const [, number, side] = location.hash.match(/^#cell-(\d+)(?:-(base))?$/) ?? [];
  if (data.cells[number]) openCell(Number(number), side);
  else dialog.close();
}

document.addEventListener("click", (event) => {
  opener = event.target.closest('a[href^="#cell-"]') ?? opener;
});
dialog.addEventListener("close", () => {
  if (dialog.open) return;
  history.replaceState(null, "", location.href.split("#")[0]);
  opener?.focus();
});
window.addEventListener("hashchange", followAddress);
followAddress();
