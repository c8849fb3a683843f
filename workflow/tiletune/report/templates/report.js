const table = document.getElementById("table");
const rows = [...table.tBodies[0].rows];
const [words, kind, shown] = ["words", "kind", "shown"].map((id) => document.getElementById(id));
const collator = new Intl.Collator("en", { numeric: true });

// So that 64x4096 finds 64 × 4096.
const plain = (text) => text.toLowerCase().replaceAll(" × ", "x").replaceAll("×", "x");
const texts = new Map(
  rows.map((row) => [row, plain(`${row.firstChild.textContent} ${row.querySelector("code")?.title ?? ""}`)]),
);

function filter() {
  const wanted = plain(words.value).split(/\s+/);
  for (const row of rows) {
    row.hidden = !row.dataset.kind.includes(kind.value) || !wanted.every((word) => texts.get(row).includes(word));
  }
  shown.value = `${rows.filter((row) => !row.hidden).length} of ${rows.length}`;
}

// Cells without a value come last in both directions.
function sortBy(heading) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  rows.sort((one, other) => {
    const [a, b] = [one, other].map((row) => row.cells[heading.cellIndex]);
    const order = a.dataset.value ? a.dataset.value - b.dataset.value : collator.compare(a.textContent, b.textContent);
    return a.classList.contains("none") - b.classList.contains("none") || sign * order;
  });
  table.tBodies[0].append(...rows);
}

for (const heading of table.tHead.rows[0].cells) heading.addEventListener("click", () => sortBy(heading));
for (const control of [words, kind]) control.addEventListener("input", filter);
filter();
