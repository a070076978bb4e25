// Draws each sweep's figures. Not by dcc.Graph, which undoes a turn when it copies the layout back.
(() => {
  let waiting = {};
  let turning = false;

  // A drawing puts the camera where it was last let go, so none is made during a turn.
  function draw(figures = {}) {
    waiting = { ...waiting, ...figures };
    if (turning) return;
    Object.entries(waiting).forEach(([id, figure]) => Plotly.react(id, figure));
    waiting = {};
  }

  addEventListener("pointerdown", (event) => (turning = event.target.matches("canvas")), true);
  for (const end of ["pointerup", "pointercancel"]) {
    addEventListener(end, () => setTimeout(() => { turning = false; draw(); }, 50), true);
  }
  window.drawFigures = draw;
})();
