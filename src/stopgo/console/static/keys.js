// Shortcuts. They move the focus or follow a link. None presses a button.

const enabled = document.getElementById("shortcuts");
document.getElementById("keys").hidden = false;

function move(step) {
  const rows = [...document.querySelectorAll("[data-row]")];
  const place = rows.indexOf(document.activeElement);
  rows[place < 0 ? 0 : place + step]?.focus();
}

addEventListener("keydown", (event) => {
  const typing = event.target.matches("input, textarea, select");
  if (typing && event.key === "Escape") event.target.blur();
  if (typing || !enabled.checked || event.ctrlKey || event.metaKey || event.altKey) return;
  const target = document.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
  if (event.key === "j" || event.key === "k") move(event.key === "j" ? 1 : -1);
  else if (target?.matches("a")) target.click();
  else if (target) target.focus();
  else return;
  event.preventDefault();
});

// Single-key shortcuts get in the way of speech input, so they can be turned off.
enabled.checked = localStorage.getItem("shortcuts") !== "off";
enabled.addEventListener("change", () => localStorage.setItem("shortcuts", enabled.checked ? "on" : "off"));
