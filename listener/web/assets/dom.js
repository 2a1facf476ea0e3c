// Pages are built from elements and text nodes, never from markup, so whatever a
// job is called or prints stays text.

function build(element, classes, content) {
  if (classes.length) element.setAttribute('class', classes.join(' '));
  element.handlers = {};
  for (const item of content.flat(Infinity)) {
    if (item === null || item === undefined || item === false || item === '') continue;
    if (item.constructor === Object) configure(element, item);
    else element.append(item);
  }
  return element;
}

function configure(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === undefined || value === null || value === false) continue;
    if (name.startsWith('on')) element[name] = element.handlers[name] = value;
    else if (name === 'class') element.classList.add(...value.split(' ').filter(Boolean));
    else if (name === 'style') Object.assign(element.style, value);
    else element.setAttribute(name, value);
  }
}

// h makes an element from "tag.class.class", with attributes and children in any order.
export function h(selector, ...content) {
  const [tag, ...classes] = selector.split('.');
  return build(document.createElement(tag || 'div'), classes, content);
}

// svg is h for drawings.
export function svg(selector, ...content) {
  const [tag, ...classes] = selector.split('.');
  return build(document.createElementNS('http://www.w3.org/2000/svg', tag), classes, content);
}

// render gives a parent new content by changing only what differs, so that focus,
// selection and scrolling outlast a refresh.
export function render(parent, ...content) {
  patchChildren(parent, h('', ...content));
}

function patchChildren(parent, model) {
  const have = [...parent.childNodes];
  const want = [...model.childNodes];
  want.forEach((node, i) => (have[i] ? patch(have[i], node) : parent.append(node)));
  have.slice(want.length).forEach((node) => node.remove());
}

function patch(node, model) {
  if (node.nodeName !== model.nodeName) return node.replaceWith(model);
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== model.data) node.data = model.data;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!model.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) === value) continue;
    if (name === 'style') node.style.cssText = value; // the page's policy forbids the attribute
    else node.setAttribute(name, value);
  }
  for (const name in { ...node.handlers, ...model.handlers }) node[name] = model.handlers[name] ?? null;
  node.handlers = model.handlers;
  if (node.nodeName === 'INPUT' && node !== document.activeElement) node.value = model.value;
  patchChildren(node, model);
}
