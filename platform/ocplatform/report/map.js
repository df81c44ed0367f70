// Shows the molecule nearest to the pointer. Names are set with textContent and the drawing is an image, so neither can inject markup.
const map = document.getElementById("map");
const card = document.getElementById("hovered");
const [title, set, drawing, smiles] = card.children;
const circles = [...map.children];
const compressed = new Blob([Uint8Array.from(atob(map.dataset.details), (character) => character.charCodeAt(0))]);
const details = await new Response(compressed.stream().pipeThrough(new DecompressionStream("gzip"))).json();

map.addEventListener("pointermove", (event) => {
  const position = new DOMPoint(event.clientX, event.clientY).matrixTransform(map.getScreenCTM().inverse());
  const distances = circles.map(({ cx, cy }) => Math.hypot(cx.baseVal.value - position.x, cy.baseVal.value - position.y));
  const nearest = distances.indexOf(Math.min(...distances));
  const molecule = details[nearest];
  map.querySelector(".hovered")?.classList.remove("hovered");
  circles[nearest].classList.add("hovered");
  title.textContent = molecule.name ?? "";
  set.textContent = molecule.set;
  smiles.textContent = molecule.smiles;
  drawing.src = `data:image/svg+xml,${encodeURIComponent(molecule.drawing)}`;
  card.classList.toggle("left", position.x > map.viewBox.baseVal.width / 2);
  card.hidden = false;
});
// The card stays while the pointer is in the panel, so that its SMILES can be copied.
map.parentElement.addEventListener("mouseleave", () => {
  card.hidden = true;
  map.querySelector(".hovered")?.classList.remove("hovered");
});
map.classList.add("ready");
