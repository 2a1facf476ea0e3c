// Draws a job's stages from left to right, each just before the first that reads it.

import { h, svg } from './dom.js';
import { bytes, count, duration, plural } from './format.js';
import { stageLink } from './route.js';
import { hue, progress, stageTasks, tone } from './widgets.js';

const maxStages = 60;
const maxSteps = 4;
// A wide graph shrinks this far, and then scrolls.
const smallestZoom = 0.75;
// In pixels. charts.css gives a node's parts the same heights.
const size = { width: 168, frame: 76, step: 20, columnGap: 84, rowGap: 16, passage: 4, label: 44, margins: 84 };

// columns gives the nodes, last column first. An edge that skips columns gets a
// passage through each, so that it never runs behind a stage.
function columns(stages) {
  const nodes = new Map(stages.map((stage) => [stage.id, { stage, depth: 0, readers: [], unplaced: 0 }]));
  const parents = (node) => [...new Set(node.stage.parents)].filter((id) => nodes.has(id)).map((id) => nodes.get(id));
  for (const node of nodes.values()) parents(node).forEach((parent) => parent.unplaced++);
  const order = [...nodes.values()].filter((node) => node.unplaced === 0);
  for (const node of order) {
    for (const parent of parents(node)) {
      parent.depth = Math.max(parent.depth, node.depth + 1);
      parent.readers.push(node);
      if (--parent.unplaced === 0) order.push(parent);
    }
  }
  for (const node of order) { // what nothing reads, such as a sort's sample, follows its inputs
    if (!node.readers.length && parents(node).length) node.depth = Math.min(...parents(node).map((parent) => parent.depth)) - 1;
  }
  const result = [];
  const place = (node) => (result[node.depth] ??= []).push(node);
  for (const node of order) {
    place(node);
    node.height = size.frame + size.step * Math.min(node.stage.steps?.length ?? 0, maxSteps);
    const readers = node.readers;
    const nearest = Math.min(node.depth, ...readers.map((reader) => reader.depth));
    let from = node;
    for (let depth = node.depth - 1; depth >= nearest; depth--) {
      from.readers = readers.filter((reader) => reader.depth === depth);
      if (depth === nearest) break;
      const passage = { depth, height: size.passage, source: node.stage };
      from.readers.push(passage);
      place((from = passage));
    }
  }
  return result;
}

// arrange gives each node the x of its left side and the y of its middle: level
// with its readers, as far as its neighbours allow.
function arrange(layout) {
  const mean = (values) => values.reduce((sum, value) => sum + value, 0) / (values.length || 1);
  layout.forEach((column, depth) => {
    column.forEach((node) => (node.ideal = mean(node.readers.map((reader) => reader.y))));
    column.sort((a, b) => a.ideal - b.ideal);
    let bottom = -Infinity;
    for (const node of column) {
      node.x = (layout.length - 1 - depth) * (size.width + size.columnGap);
      node.y = Math.max(node.ideal, bottom + size.rowGap + node.height / 2);
      bottom = node.y + node.height / 2;
    }
    const drift = mean(column.map((node) => node.y - node.ideal));
    column.forEach((node) => (node.y -= drift));
  });
  const nodes = layout.flat();
  const top = Math.min(...nodes.map((node) => node.y - node.height / 2));
  nodes.forEach((node) => (node.y = Math.round(node.y - top)));
  return nodes;
}

function edges(node) {
  const source = node.stage ?? node.source;
  const x = node.x + size.width;
  const written = node.readers.length > 0 && node.stage?.metrics.bytes_out;
  const edge = (to) => {
    const bend = x + (node.readers.length > 1 ? size.label : 0); // edges part after their label
    const end = to.x - (to.stage ? 6 : 0);
    const middle = (bend + end) / 2;
    return [
      svg('path.edge', { class: source.state === 'skipped' ? 'reused' : '', d: `M${node.stage ? x : node.x} ${node.y}H${bend}C${middle} ${node.y} ${middle} ${to.y} ${end} ${to.y}` }),
      to.stage && svg('path.arrow', { d: `M${to.x} ${to.y}l-7 -4v8z` }),
    ];
  };
  const falls = node.readers.some((reader) => reader.y >= node.y);
  return [node.readers.map(edge), written > 0 && svg('text', { x: x + 6, y: node.y + (falls ? -8 : 16) }, bytes(written))];
}

function box(job, { stage, x, y, height }) {
  const steps = stage.steps ?? [];
  const listed = steps.length > maxSteps ? [...steps.slice(0, maxSteps - 2), `and ${steps.length - maxSteps + 1} more`, steps.at(-1)] : steps;
  const whole = stage.state === 'succeeded' || stage.state === 'skipped';
  const style = { left: `${x}px`, top: `${y - height / 2}px`, width: `${size.width}px`, height: `${height}px` };
  const retried = stage.attempt > 0 && stage.state !== 'skipped';
  return h('a.node', { class: stage.state, href: stageLink(job, stage.id), style, title: steps.join(' → ') },
    h('.head', h('i.swatch', { class: hue(stage.id) }), h('b', `Stage ${stage.id}`),
      retried && stage.state === 'succeeded' ? h('span.ink.warn', 'retried') : h('span.ink', { class: tone(stage.state) }, stage.state)),
    h('ul', listed.map((step) => h('li', step))),
    progress(stageTasks(stage), stage.state),
    h('.foot', h('span', whole ? plural(stage.tasks, 'task') : `${count(stage.done)} / ${count(stage.tasks)}`),
      h('span', retried && `×${stage.attempt + 1} · `, stage.took > 0 && duration(stage.took))));
}

export function graph(job, stages) {
  const first = stages.findIndex((stage) => stage.state === 'running' || stage.state === 'failed');
  const start = Math.max(0, Math.min(stages.length - maxStages, first < 0 ? Infinity : first - 2));
  const nodes = arrange(columns(stages.slice(start, start + maxStages)));
  const width = Math.max(...nodes.map((node) => node.x + size.width));
  const height = Math.max(...nodes.map((node) => node.y + node.height / 2));
  const room = document.getElementById('page').clientWidth - size.margins;
  const zoom = Math.max(smallestZoom, Math.min(1, room / width)).toFixed(3);
  return [
    h('.scroll.graph', h('.canvas', { style: { width: `${width}px`, height: `${height}px`, zoom } },
      svg('svg', { width, height, 'aria-hidden': 'true' }, nodes.map(edges)),
      nodes.filter((node) => node.stage).map((node) => box(job, node)))),
    stages.length > maxStages && h('footer', `${maxStages} of ${plural(stages.length, 'stage')} are drawn. The table has them all.`),
  ];
}
