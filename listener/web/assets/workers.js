// The scheduler, its workers, and their comings and goings.

import { h } from './dom.js';
import { bytes, count, duration, plural } from './format.js';
import { get } from './route.js';
import { alert, card, dash, empty, eventTable, facts, labelled, meter, orDash, pill, table } from './widgets.js';

const api = () => 'api/cluster';

function view({ scheduler, problem, activity }) {
  return [
    h('.title', h('h1', 'Workers')),
    scheduler ? [summary(scheduler), card('Connected', null, workerTable(scheduler.workers))] : absent(problem),
    activity.length > 0 && card('Recent changes', null, h('.tall', eventTable(activity))),
  ];
}

function absent(problem) {
  return alert('bad', 'No scheduler answers', h('p', problem), h('p', 'Start one with ', h('code', 'scheduler'), '. Jobs that were under way will go on.'));
}

function summary(scheduler) {
  const { workers } = scheduler;
  const total = (field) => workers.reduce((sum, worker) => sum + worker[field], 0);
  return facts(
    ['Workers', count(workers.length), `on ${plural(new Set(workers.map((worker) => worker.host)).size, 'host')}`],
    ['Slots in use', `${count(total('running'))} / ${count(total('slots'))}`],
    ['Pending tasks', count(scheduler.pending_tasks), `${plural(scheduler.jobs, 'job')} under way`],
    ['Memory in use', orDash(total('resident'), bytes), `of ${bytes(total('memory'))}`],
    ['Blocks on disk', bytes(total('disk')), total('disk_budget') > 0 && `of ${bytes(total('disk_budget'))}`],
    ['Scheduler', scheduler.version, scheduler.handled > 0 && `${duration((scheduler.busy_seconds * 1e9) / scheduler.handled)} per event`],
  );
}

function workerTable(workers) {
  if (!workers.length) return empty('No worker is connected. Start one with ', h('code', 'worker'), '.');
  const usage = (used, allowed) => (allowed ? labelled(meter(allowed, [used, 'busy']), `${bytes(used)} / ${bytes(allowed)}`) : bytes(used));
  return table([
    { label: 'Name', cell: (w) => h('span.name', w.name) },
    { label: 'Host', cell: (w) => w.host },
    { label: 'State', cell: (w) => pill(w.state) },
    { label: 'Slots', cell: (w) => labelled(meter(w.slots, [w.running, 'busy']), `${w.running} / ${w.slots}`) },
    { label: 'Queued', class: 'number', cell: (w) => orDash(w.queued, count) },
    { label: 'Memory', cell: (w) => (w.resident ? usage(w.resident, w.memory) : `? / ${bytes(w.memory)}`) },
    { label: 'Disk', cell: (w) => usage(w.disk, w.disk_budget) },
    { label: 'Offers', class: 'wrap', cell: (w) => (w.offers?.length ? w.offers.map((offer) => h('code.tag', offer)) : dash()) },
  ], workers.toSorted((a, b) => a.name.localeCompare(b.name, 'en', { numeric: true })));
}

export default { pattern: /^\/workers$/, api, load: () => get(api()), title: () => 'Workers', view };
