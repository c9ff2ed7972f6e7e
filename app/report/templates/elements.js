// Builds elements. Text is only ever appended as text, so no name can become markup.

const byId = (id) => document.getElementById(id);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child !== false && child != null));
  return element;
}

const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function refill(id, ...children) {
  byId(id).replaceChildren();
  filled(byId(id), {}, children);
}

// A labelled list of `choices`; `choose` gets the position of the one picked.
function chooser(label, choices, chosen, choose) {
  const options = choices.map((choice, at) => html("option", { selected: at === chosen }, choice));
  const onchange = (event) => choose(event.target.selectedIndex);
  return html("label", {}, `${label} `, html("select", { onchange }, options));
}

const statusBadge = (status) => html("span", { class: `status ${status}` }, status);
