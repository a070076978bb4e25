// Draws the figures that Python made, and fills their marks with whatever is picked.
(() => {
  const byId = (id) => document.getElementById(id);
  const { figures, points, labels, items, foci } = JSON.parse(byId("data").textContent);
  const asMarkup = (text) => new Option(text).innerHTML;
  let picked = foci[items] ?? foci[0];
  let axes = 3;

  function draw(name) {
    return Plotly.react(byId(name), figures[name]);
  }

  function drawScene() {
    const figure = figures[`space${axes}`];
    figure.data = figure.data.map((trace) => {
      const chosen = picked.marks[trace.meta];
      if (!chosen) return trace;
      const places = [..."xyz".slice(0, axes)].map((name, axis) => [name, chosen.map((p) => points[p][axis])]);
      const hovertext = chosen.map((p) => asMarkup(labels[p]));
      return { ...trace, ...Object.fromEntries(places), hovertext, customdata: chosen };
    });
    return draw(`space${axes}`);
  }

  function element(tag, text, className = "") {
    return Object.assign(document.createElement(tag), { textContent: text, className });
  }

  function list(id, title, entries) {
    byId(`${id}-title`).textContent = entries.length ? title : "";
    byId(id).replaceChildren(...entries.map(([point, figure, note]) => {
      const [row, name] = [element("li", ""), element("button", labels[point])];
      name.onclick = () => pick(point);
      row.append(name, element("span", figure, "figure"), element("span", note, "note"));
      return row;
    }));
  }

  function pick(point) {
    picked = foci[point];
    const isUser = point >= items;
    if (byId("user")) byId("user").value = isUser ? point : "";
    byId("item").value = isUser ? "" : labels[point];
    list("best", isUser ? "Recommended, with scores and reasons" : "Nearest, by cosine", picked.best);
    list("past", `History: ${picked.past.length} of ${picked.past_count.toLocaleString("en")}`, picked.past);
    return drawScene();
  }

  async function show(wanted) {
    axes = wanted;
    for (const own of [2, 3]) {
      byId(`space${own}`).hidden = own !== axes;
      byId(`show${own}`).setAttribute("aria-pressed", own === axes);
    }
    const plot = await pick(picked.point);
    Plotly.Plots.resize(plot);
    plot.removeAllListeners("plotly_click");
    plot.on("plotly_click", (event) => (plot.pressed = event.points[0].customdata));
  }

  // In 3D Plotly reports a click as soon as a button is down, also when a turn begins.
  for (const own of [2, 3]) {
    const plot = byId(`space${own}`);
    plot.addEventListener("pointerdown", (down) => {
      plot.pressed = undefined;
      addEventListener("pointerup", (up) => setTimeout(() => {
        const still = Math.hypot(up.clientX - down.clientX, up.clientY - down.clientY) < 5;
        if (still && plot.pressed !== undefined) pick(plot.pressed);
      }, 50), { once: true });
    }, true);
    byId(`show${own}`).onclick = () => show(own);
  }
  byId("titles").append(...labels.slice(0, items).map((text) => new Option(text, text)));
  byId("item").onfocus = (event) => event.target.select();
  byId("item").onchange = ({ target: { value } }) => {
    const [exact, part] = [labels.indexOf(value), value.toLowerCase()];
    const found = exact >= 0 ? exact : labels.findIndex((text) => text.toLowerCase().includes(part));
    if (found >= 0) pick(found);
  };
  byId("user")?.addEventListener("change", (event) => pick(Number(event.target.value)));
  ["curves", "timing"].filter((name) => name in figures).forEach(draw);
  show(document.createElement("canvas").getContext("webgl") ? 3 : 2);
})();
