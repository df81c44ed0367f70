const PAGE_SIZE = 24;
const MAX_MAIN_ROW_COUNT = 8;
const DEFAULT_LEVEL_COUNT = 6;
const RED_WIDTH_FRACTION = 0.7; // as in ocnet/colorimetry.py
const BAND_RANGE_NM = [350, 850];
const CIE_RANGE = 0.9;
const CIE_MARGIN_PX = 64;
const NEUTRAL_COLOR = "#9db4cc";

const getElement = (id) => document.getElementById(id);

function createElement(tag, attributes = {}, ...children) {
  const isSvg = ["svg", "path", "rect", "line", "text", "title"].includes(tag);
  const element = isSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.filter(Boolean)); // Strings become text nodes, never markup.
  return element;
}

function decodeJson(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const { quantities, rows, locus, drawingChunkSize } = await decodeJson(getElement("data").textContent);
const encodedChunks = getElement("drawings").textContent.split(" ");
const decodedChunks = [];
const columnIndices = new Map(quantities.map((quantity, index) => [quantity.column, index]));
const getValue = (row, column) => row.values[columnIndices.get(column)] ?? null;
// Truncated SMILES look alike, so the diagrams show the row's number instead.
const getShortTitle = (row) => (row.title.length > 14 ? `#${row.index + 1}` : row.title);
const selectedRows = new Set();
const cardsByRow = new Map();
let visibleRows = rows;

/** Return the sRGB channels of the chromaticity (x, y) at full brightness, desaturated into the gamut. */
function convertToRgb(x, y) {
  const z = 1 - x - y;
  const linear = [
    3.2406 * x - 1.5372 * y - 0.4986 * z,
    -0.9689 * x + 1.8758 * y + 0.0415 * z,
    0.0557 * x - 0.204 * y + 1.057 * z,
  ].map((channel) => Math.max(channel, 0));
  const peak = Math.max(...linear);
  return linear.map((channel) => Math.round(255 * (channel / peak) ** (1 / 2.2)));
}

function getChromaticity(row) {
  const point = [getValue(row, "cie_x"), getValue(row, "cie_y")];
  return point.includes(null) ? null : point;
}

function getColor(row) {
  const point = getChromaticity(row);
  return point ? `rgb(${convertToRgb(...point)})` : NEUTRAL_COLOR;
}

/** Draw the emission band that `ocnet.colorimetry` assumes, with the peak's interval as a bar. */
function createBand(row) {
  const [peak, width] = [getValue(row, "emission_nm"), getValue(row, "fwhm_nm")];
  if (!peak || !width) return null;
  const [start, end] = [Math.min(BAND_RANGE_NM[0], peak - width), Math.max(BAND_RANGE_NM[1], peak + width)];
  const toX = (wavelength) => (280 * (wavelength - start)) / (end - start);
  const points = Array.from({ length: 141 }, (_, index) => {
    const wavelength = start + ((end - start) * index) / 140;
    const halfWidth = width * (wavelength > peak ? RED_WIDTH_FRACTION : 1 - RED_WIDTH_FRACTION);
    return `${2 * index},${(44 - 34 * 2 ** -(((wavelength - peak) / halfWidth) ** 2)).toFixed(1)}`;
  });
  const [low, high] = row.intervals[columnIndices.get("emission_nm")] ?? [];
  return createElement(
    "svg",
    { class: "band", viewBox: "0 0 280 58", role: "img", "aria-label": "emission band" },
    createElement("path", { d: `M0,44L${points.join("L")}L280,44Z`, fill: getColor(row), stroke: "#59626e", "stroke-width": 0.6 }),
    low && high && createElement("path", { d: `M${toX(low)},2v6m0,-3H${toX(high)}m0,-3v6`, stroke: "#1d232b", fill: "none" }),
    ...[400, 500, 600, 700, 800].map((tick) => createElement("text", { x: toX(tick), y: 55 }, `${tick}${tick === 800 ? " nm" : ""}`)),
  );
}

async function appendDrawings(card, container, row) {
  const chunkIndex = Math.floor(row.index / drawingChunkSize);
  decodedChunks[chunkIndex] ??= decodeJson(encodedChunks[chunkIndex]);
  const drawings = (await decodedChunks[chunkIndex])[row.index % drawingChunkSize];
  card.classList.toggle("explained", drawings.length > 1);
  for (const [caption, svg] of drawings) {
    const image = createElement("img", { src: `data:image/svg+xml,${encodeURIComponent(svg)}`, alt: caption || "structure" });
    container.append(createElement("figure", {}, image, caption && createElement("figcaption", {}, caption)));
  }
}

function createTable(pairs) {
  const lines = pairs.map(([label, text]) => createElement("tr", {}, createElement("th", {}, label), createElement("td", {}, text)));
  return createElement("table", {}, ...lines);
}

function createCard(row) {
  const cells = quantities.map((quantity, index) => ({ ...quantity, text: row.texts[index] })).filter((cell) => cell.text);
  const hasMainCells = cells.some((cell) => cell.isMain);
  const sortColumn = quantities[getElement("sort").value]?.column;
  const isShown = (cell, index) => cell.column === sortColumn || (index < MAX_MAIN_ROW_COUNT && cell.isMain === hasMainCells);
  const toPair = (cell) => [cell.label, cell.text];
  const otherCells = cells.filter((cell, index) => !isShown(cell, index));
  const checkbox = createElement("input", { type: "checkbox" });
  checkbox.addEventListener("change", () => toggleSelection(row));
  const drawings = createElement("div", { class: "drawings" });
  const card = createElement(
    "article",
    {},
    createElement(
      "div",
      { class: "heading" },
      createElement("h2", { title: row.title }, createElement("small", {}, `#${row.index + 1} `), row.title),
      createElement("label", { class: "compare", ...(canCompare ? {} : { hidden: "" }) }, checkbox, " compare"),
    ),
    ...row.warnings.map((warning) => createElement("p", { class: "warning" }, warning)),
    drawings,
    createBand(row),
    createTable(cells.filter(isShown).map(toPair)),
    row.effects.length && createElement("details", { open: "" }, createElement("summary", {}, "group effects"), createTable(row.effects)),
    row.note && createElement("p", { class: "note" }, row.note),
    otherCells.length && createElement("details", {}, createElement("summary", {}, "all columns"), createTable(otherCells.map(toPair))),
  );
  appendDrawings(card, drawings, row);
  return card;
}

function appendCards() {
  for (const row of visibleRows.slice(cardsByRow.size, cardsByRow.size + PAGE_SIZE)) {
    cardsByRow.set(row, getElement("cards").appendChild(createCard(row)));
    markSelection(row);
  }
  getElement("more").hidden = cardsByRow.size === visibleRows.length;
}

function markSelection(row) {
  const card = cardsByRow.get(row);
  if (!card) return;
  card.classList.toggle("selected", selectedRows.has(row));
  card.querySelector("input").checked = selectedRows.has(row);
}

function toggleSelection(row) {
  if (!selectedRows.delete(row)) selectedRows.add(row);
  markSelection(row);
  drawDiagrams();
}

const canvas = getElement("cie").querySelector("canvas");
const cieScale = (canvas.width - CIE_MARGIN_PX - 8) / CIE_RANGE;
const toCanvas = ([x, y]) => [CIE_MARGIN_PX + x * cieScale, canvas.height - CIE_MARGIN_PX - y * cieScale];

function drawCieBackground() {
  const context = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
  const outline = new Path2D(`M${locus.map(([, ...point]) => toCanvas(point)).join("L")}Z`);
  context.save();
  context.clip(outline);
  const step = 6 / cieScale;
  for (let x = 0; x < CIE_RANGE; x += step) {
    for (let y = 0; y < 1.02 - x; y += step) {
      context.fillStyle = `rgb(${convertToRgb(x, y).map((channel) => 115 + 0.55 * channel)})`;
      context.fillRect(...toCanvas([x, y + step]), 7, 7);
    }
  }
  context.restore();
  Object.assign(context, { strokeStyle: "#59626e", fillStyle: "#59626e", font: "22px system-ui", textAlign: "center" });
  context.stroke(outline);
  context.stroke(new Path2D(`M${toCanvas([0, CIE_RANGE])}L${toCanvas([0, 0])}L${toCanvas([CIE_RANGE, 0])}`));
  for (const tick of [0.2, 0.4, 0.6, 0.8]) {
    context.fillText(tick, ...toCanvas([tick, -0.04]));
    context.fillText(tick, ...toCanvas([-0.035, tick - 0.01]));
  }
  context.fillText("x", ...toCanvas([0.88, -0.04]));
  context.fillText("y", ...toCanvas([-0.035, 0.87]));
  for (const [wavelength, x, y] of locus.filter(([wavelength]) => [520, 540, 560, 580, 600, 620].includes(wavelength))) {
    context.fillText(wavelength, ...toCanvas([x + 0.035, y + 0.012]));
  }
  return context.canvas.transferToImageBitmap();
}

function drawCieDiagram() {
  const context = canvas.getContext("2d");
  context.reset();
  context.drawImage(cieBackground, 0, 0);
  Object.assign(context, { font: "bold 22px system-ui", lineWidth: 3, strokeStyle: "#fff" });
  const isDense = visibleRows.length > 200;
  for (const row of [...visibleRows, ...selectedRows].filter(getChromaticity)) {
    const [x, y] = toCanvas(getChromaticity(row));
    context.fillStyle = row.warnings.length && !selectedRows.has(row) ? "#1d232b55" : "#1d232b";
    if (isDense && !selectedRows.has(row)) {
      context.fillRect(Math.round(x) - 2, Math.round(y) - 2, 4, 4); // Far cheaper to rasterize than a circle.
      continue;
    }
    context.beginPath();
    context.arc(x, y, selectedRows.has(row) ? 9 : 6, 0, 2 * Math.PI);
    context.fill();
    if (selectedRows.has(row)) {
      context.stroke();
      context.fillText(getShortTitle(row), x + 14, y - 8);
    }
  }
}

function selectNearestPoint(event) {
  const [clickX, clickY] = [event.offsetX, event.offsetY].map((offset) => (offset * canvas.width) / canvas.clientWidth);
  let [nearestRow, minDistance] = [null, 24];
  for (const row of visibleRows.filter(getChromaticity)) {
    const [x, y] = toCanvas(getChromaticity(row));
    const distance = Math.hypot(x - clickX, y - clickY);
    if (distance < minDistance) [nearestRow, minDistance] = [row, distance];
  }
  if (nearestRow) toggleSelection(nearestRow);
}

/** Draw each material as a box from its HOMO to its LUMO, in the order of selection, as for a device stack. */
function drawLevelDiagram() {
  const hasLevels = (row) => levelColumns.every((column) => getValue(row, column) !== null);
  const stack = selectedRows.size ? [...selectedRows].filter(hasLevels) : visibleRows.filter(hasLevels).slice(0, DEFAULT_LEVEL_COUNT);
  const getLevel = (row, column) => [getValue(row, column), ...(row.intervals[columnIndices.get(column)] ?? [])];
  const energies = stack.flatMap((row) => levelColumns.flatMap((column) => getLevel(row, column)));
  const [bottom, top] = [Math.min(...energies) - 0.3, Math.max(...energies) + 0.3];
  const toY = (energy) => 10 + (310 * (top - energy)) / (top - bottom);
  const shapes = stack.flatMap((row, index) => {
    const x = 10 + 116 * index;
    const levels = levelColumns.map((column) => getLevel(row, column));
    const [[homo], [lumo]] = levels;
    const box = { x, y: toY(lumo), width: 108, height: Math.max(toY(homo) - toY(lumo), 0) };
    return [
      createElement(
        "rect",
        { ...box, fill: getColor(row), "fill-opacity": 0.35, stroke: "#1d232b", "stroke-dasharray": row.warnings.length ? "4 3" : "none" },
        createElement("title", {}, [row.title, ...row.warnings].join("\n")),
      ),
      createElement("text", { x: x + 54, y: toY(lumo) - 5 }, lumo.toFixed(2)),
      createElement("text", { x: x + 54, y: toY(homo) + 15 }, homo.toFixed(2)),
      createElement("text", { x: x + 54, y: 348, "font-weight": "bold" }, getShortTitle(row)),
      ...levels
        .filter((level) => level.length > 1)
        .map(([, low, high]) => createElement("path", { d: `M${x + 94},${toY(low)}h8m-4,0V${toY(high)}m-4,0h8`, stroke: "#59626e", fill: "none" })),
    ];
  });
  getElement("levels").querySelector("div").replaceChildren(createElement("svg", { width: 20 + 116 * stack.length, height: 356 }, ...shapes));
}

function drawDiagrams() {
  if (cieBackground) drawCieDiagram();
  if (levelColumns) drawLevelDiagram();
}

function updateView() {
  const query = getElement("search").value.trim().toLowerCase();
  const [sortIndex, filterIndex] = [getElement("sort").value, getElement("filter").value];
  const [minimum, maximum] = [getElement("minimum").valueAsNumber, getElement("maximum").valueAsNumber];
  const hidesWarnings = getElement("hide-warnings").checked;
  const isInRange = (value) => value !== null && !(value < minimum) && !(value > maximum);
  visibleRows = rows.filter(
    (row) => row.searchText.includes(query) && !(hidesWarnings && row.warnings.length) && (!filterIndex || isInRange(row.values[filterIndex])),
  );
  const sign = getElement("descending").checked ? -1 : 1;
  const getKey = (row) => (sortIndex ? row.values[sortIndex] : row.index);
  visibleRows.sort((first, second) => {
    const [firstKey, secondKey] = [getKey(first), getKey(second)];
    return (firstKey === null) - (secondKey === null) || sign * (firstKey - secondKey); // Missing values come last.
  });
  getElement("count").value = `${visibleRows.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")} rows`;
  cardsByRow.clear();
  getElement("cards").replaceChildren();
  appendCards();
  drawDiagrams();
}

for (const [index, row] of rows.entries()) {
  row.index = index;
  const texts = row.texts.filter((_, column) => !quantities[column].isNumeric);
  row.searchText = [row.title, row.note, ...row.warnings, ...texts].join("\n").toLowerCase();
}
for (const [index, quantity] of quantities.entries()) {
  if (quantity.isNumeric) for (const id of ["sort", "filter"]) getElement(id).add(new Option(quantity.column, index));
}
const cieBackground = rows.some(getChromaticity) ? drawCieBackground() : null;
const levelColumns = [["homo_exp_ev", "lumo_exp_ev"], ["homo_ev", "lumo_ev"]].find((columns) =>
  columns.every((column) => quantities[columnIndices.get(column)]?.isNumeric),
);
const canCompare = cieBackground || levelColumns;
getElement("cie").hidden = !cieBackground;
getElement("levels").hidden = !levelColumns;
getElement("levels").querySelector("figcaption").textContent =
  `${levelColumns?.join(" and ")}, in eV. Check “compare” on the cards to build a stack. A dashed box is out of domain.`;
canvas.addEventListener("click", selectNearestPoint);
document.querySelector("header").addEventListener("input", updateView);
getElement("more").addEventListener("click", appendCards);
updateView();
