// Draws tasks by worker and time. The server has merged those too short to see.

import { h } from './dom.js';
import { duration, percent, plural, words } from './format.js';
import { get, here, stageLink } from './route.js';
import { card, empty, hue, tone } from './widgets.js';

const maxLegend = 8;

export const getTimeline = ({ job, stage, params }) => get(`api/jobs/${job}/timeline`, { stage, from_ns: params.from, to_ns: params.to });

export function timeline(data, route) {
  const bars = data.workers.flatMap((worker) => worker.lanes.flat());
  const zoom = route.params.to ? h('a.button', { href: here({ from: null, to: null }) }, 'Zoom out') : bars.length > 0 && h('span.faint', 'Drag to zoom');
  return card('Timeline', [legend(bars), zoom],
    data.workers.length ? chart(data, route.job) : empty(data.loading ? 'Reading the history…' : 'No tasks to show.'),
    data.loading && data.workers.length > 0 && h('footer', 'Still reading the history…'),
    data.omitted_workers > 0 && h('footer', `${plural(data.omitted_workers, 'more worker')} did not fit.`));
}

function colour({ outcome, stage }) {
  if (outcome === 'succeeded') return hue(stage);
  return outcome === 'running' ? `${hue(stage)} underway` : tone(outcome);
}

function legend(bars) {
  const key = (kind, label) => h('span.legend', h('i.swatch', { class: kind }), label);
  const stages = [...new Set(bars.map((bar) => bar.stage))].sort((a, b) => a - b);
  const has = (kind) => bars.some((bar) => colour(bar) === kind);
  return [
    stages.length <= maxLegend && stages.map((stage) => key(hue(stage), `Stage ${stage}`)),
    has('bad') && key('bad', 'Failed or lost'),
    has('idle') && key('idle', 'Not used'),
  ];
}

// ticks gives round times, about eight of them, with labels that tell them apart.
function ticks(from, to) {
  const rough = Math.max((to - from) / 9, 1);
  const power = 10 ** Math.floor(Math.log10(rough));
  const decimal = [1, 2, 5, 10].map((n) => n * power).find((n) => n >= rough);
  const step = rough <= 10e9 ? decimal : ([15, 30, 60, 120, 300, 600, 1800, 3600].map((s) => s * 1e9).find((n) => n >= rough) ?? Math.ceil(rough / 3600e9) * 3600e9);
  const label = (at) => (to >= 1e9 && step < 1e9 ? `${(at / 1e9).toFixed(9 - Math.floor(Math.log10(step)))} s` : duration(at));
  const result = [];
  for (let n = Math.max(0, Math.ceil(from / step)); n * step <= to; n++) result.push({ at: n * step, label: label(n * step) });
  return result;
}

function describe(bar) {
  const task = `partition ${bar.partition} of stage ${bar.stage}, attempt ${bar.attempt}: ${words(bar.outcome)}`;
  return bar.count > 1 ? `${plural(bar.count, 'task')}, ${duration(bar.run_ns)} in all\nAmong them ${task}` : `${duration(bar.run_ns)}\n${task}`;
}

function chart({ from_ns: from, to_ns: to, workers }, job) {
  const share = (ns) => percent(ns, to - from);
  const marks = ticks(from, to).map(({ at, label }) => ({ label, style: { left: share(at - from) } }));
  const draw = (bar) => {
    const start = Math.min(Math.max(bar.start_ns, from), to);
    const style = { left: share(start - from), width: share(Math.max(0, Math.min(bar.end_ns, to) - start)) };
    return h('i.bar', { class: colour(bar) + (bar.count > 1 ? ' merged' : ''), style, title: describe(bar), 'data-link': stageLink(job, bar.stage) });
  };
  const lanes = workers.reduce((sum, worker) => sum + worker.lanes.length, 0);
  return h('.timeline', { class: lanes > 16 ? 'dense' : '', onpointerdown: (event) => select(event, from, to) },
    h('.grid', marks.map(({ style }) => h('i', { style }))),
    workers.map(({ worker, host, lanes }) => h('.worker',
      h('.who', { title: `${worker} on ${host}` }, h('b', worker), h('span', host)),
      h('.lanes', lanes.map((lane) => h('.lane', lane.map(draw)))))),
    h('.axis', marks.map(({ style, label }) => h('span', { style }, label))));
}

// select zooms to the stretch that the pointer is dragged over, or follows a click.
function select(down, from, to) {
  const area = down.currentTarget.querySelector('.grid').getBoundingClientRect();
  if (down.button !== 0 || down.clientX < area.left) return;
  const link = down.target.dataset.link;
  const stretch = (event) => [down.clientX, Math.min(Math.max(event.clientX, area.left), area.right)].sort((a, b) => a - b);
  const shade = document.body.appendChild(h('.selection'));
  const dragging = new AbortController();
  const on = (type, handle) => addEventListener(type, handle, { signal: dragging.signal });
  dragging.signal.onabort = () => shade.remove();
  on('pointercancel', () => dragging.abort());
  on('pointermove', (event) => {
    const [left, right] = stretch(event);
    Object.assign(shade.style, { left: `${left}px`, width: `${right - left}px`, top: `${area.top}px`, height: `${area.height}px` });
  });
  on('pointerup', (event) => {
    dragging.abort();
    const [left, right] = stretch(event);
    const at = (x) => Math.round(from + ((x - area.left) / area.width) * (to - from));
    if (right - left > 4) location.hash = here({ from: at(left), to: at(right) });
    else if (link) location.hash = link;
  });
}
