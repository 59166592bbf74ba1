"use strict";

function sortBy(header) {
  const body = header.closest("table").tBodies[0];
  const sign = header.ariaSort === "ascending" ? -1 : 1;
  for (const other of header.parentNode.cells) other.ariaSort = null;
  header.ariaSort = sign > 0 ? "ascending" : "descending";
  // A cell with no rank is empty, and goes last in either direction.
  const key = (row) => sign * (row.cells[header.cellIndex].dataset.r ?? sign * 1e9);
  const sorted = [...body.rows].sort((a, b) => key(a) - key(b));
  body.replaceChildren();
  body.append(...sorted);
}

for (const header of document.querySelectorAll("th")) {
  header.addEventListener("click", () => sortBy(header));
}

const rows = [...document.querySelectorAll("#states tbody tr")];
const labels = rows.map((row) =>
  [...row.querySelectorAll(".l")].map((cell) => cell.textContent.toLowerCase()).join("\n"),
);

document.getElementById("search").addEventListener("input", (event) => {
  const wanted = event.target.value.trim().toLowerCase();
  rows.forEach((row, at) => (row.hidden = !labels[at].includes(wanted)));
  const shown = rows.filter((row) => !row.hidden).length;
  document.getElementById("shown").value = `${shown.toLocaleString("en")} shown`;
});
