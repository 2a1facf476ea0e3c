// The parts that several pages share.

import { h } from './dom.js';
import { clock, count, percent, plural, words } from './format.js';
import { here } from './route.js';

const tones = {
  succeeded: 'good', ready: 'good', running: 'busy',
  failed: 'bad', fetch_failed: 'bad', lost: 'bad', excluded: 'bad',
  queued: 'warn', draining: 'warn',
};

// tone gives the class that colours a state or an outcome.
export const tone = (state) => tones[state] ?? 'idle';

// hue gives the class that colours a stage, the same on every page.
export const hue = (stage) => `hue${stage % 8}`;

export const pill = (state) => h('span.pill', { class: tone(state) }, words(state));
export const dash = () => h('span.faint', '–');
export const orDash = (value, format) => (value ? format(value) : dash());
export const time = (value) => h('time', { datetime: value, title: value }, clock(value));
export const jobName = (job) => job.name || `Job ${job.id}`;
export const empty = (...content) => h('p.empty', content);
export const alert = (kind, title, ...content) => h('section.alert', { class: kind, role: 'status' }, h('h2', title), content);

export function card(title, aside, ...content) {
  return h('section.card', h('header', h('h2', title), h('.aside', aside)), content);
}

// facts shows [label, value, detail] triples side by side.
export function facts(...items) {
  return h('dl.facts', items.filter(Boolean).map(([label, value, detail]) => h('', h('dt', label), h('dd', value), h('dd.detail', detail))));
}

// meter shows parts of a whole, each an [amount, class] pair.
export function meter(whole, ...parts) {
  return h('.meter', parts.map(([amount, kind]) => h('i', { class: kind, style: { width: percent(amount, whole) } })));
}

export function progress({ total, done, running, skipped = 0 }, state) {
  return meter(total, [skipped, 'idle'], [done, tone(state)], [running, 'busy underway']);
}

export const stageTasks = (stage) =>
  stage.state === 'skipped'
    ? { total: stage.tasks, done: 0, running: 0, skipped: stage.tasks }
    : { total: stage.tasks, done: stage.done, running: stage.running, skipped: 0 };

export const fraction = ({ total, done, skipped }) => `${count(done + skipped)} / ${count(total)}`;
export const labelled = (bar, label) => h('.labelled', bar, h('span', label));

// table takes columns of {label, cell, class, sort}, and the sort in force. If a
// row has a note, that goes beneath it.
export function table(columns, rows, { sort, note } = {}) {
  columns = columns.filter(Boolean);
  const line = (row) => {
    const below = note?.(row);
    return [
      h('tr', { class: below ? 'noted' : '' }, columns.map((column) => h('td', { class: column.class }, column.cell(row)))),
      below && h('tr.note', h('td', { colspan: columns.length }, below)),
    ];
  };
  return h('.scroll', h('table', h('thead', h('tr', columns.map((column) => heading(column, sort)))), h('tbody', rows.map(line))));
}

function heading({ label, sort: key, class: kind, largestFirst }, sort) {
  if (!key) return h('th', { class: kind }, label);
  const order = sort === key ? 'ascending' : sort === `-${key}` ? 'descending' : null;
  const next = order === 'ascending' || (!order && largestFirst) ? `-${key}` : key;
  return h('th', { class: kind, 'aria-sort': order }, h('a', { href: here({ sort: next, offset: null }) }, label));
}

export const pageSize = 50;

export function pager(params, total) {
  const offset = Number(params.offset ?? 0);
  if (total <= pageSize && offset === 0) return null;
  const last = Math.max(0, Math.ceil(total / pageSize) - 1) * pageSize;
  const step = (label, to, possible) => (possible ? h('a.button', { href: here({ offset: to || null }) }, label) : h('span.button.faint', label));
  return h('footer.pager',
    h('span', `${count(Math.min(offset + 1, total))}–${count(Math.min(offset + pageSize, total))} of ${count(total)}`),
    step('First', 0, offset > 0),
    step('Previous', Math.max(0, offset - pageSize), offset > 0),
    step('Next', offset + pageSize, offset < last),
    step('Last', last, offset < last));
}

// choices sets a parameter to one of several [value, label, count] triples.
export function choices(name, chosen, options) {
  return h('nav.choices', options.map(([value, label, n]) =>
    h('a', { href: here({ [name]: value, offset: null }), 'aria-current': value === (chosen ?? '') && 'true' },
      label, n !== undefined && h('span.tally', count(n)))));
}

// coverage says what a history lacks, if anything.
export function coverage(history) {
  return [
    history.gap && alert('warn', 'Part of this history is gone',
      h('p', 'Some of the job’s events have left the stream, so tasks may be missing below. Its state and totals do not depend on them.')),
    history.omitted_tasks > 0 && alert('warn', 'Too many tasks to list',
      h('p', `The last ${plural(history.omitted_tasks, 'attempt')} are left out of timelines, tables and quantiles.`)),
  ];
}

// eventTable lists events of the cluster, or the remarks on a job.
export function eventTable(events) {
  const details = { worker_added: (e) => plural(e.count ?? 0, 'slot'), leader_changed: (e) => `term ${e.count}`, events_dropped: (e) => `${plural(e.count, 'event')} missed` };
  return table([
    { label: 'Time', class: 'tight', cell: (e) => time(e.time) },
    { label: 'Event', class: 'tight', cell: (e) => words(e.type) },
    { label: 'Concerns', class: 'tight', cell: (e) => [e.stage && `stage ${e.stage}`, e.worker].filter(Boolean).join(', ') || dash() },
    { label: 'Detail', class: 'wrap', cell: (e) => e.reason ?? details[e.type]?.(e) },
  ], events);
}
