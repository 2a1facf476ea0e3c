// The list of jobs.

import { h } from './dom.js';
import { between, count, duration } from './format.js';
import { get, here, jobLink, withQuery } from './route.js';
import { choices, dash, empty, fraction, jobName, labelled, pager, pill, progress, table, time } from './widgets.js';

const states = ['running', 'queued', 'succeeded', 'failed', 'cancelled'];

const api = ({ params: { q, state, offset } }) => withQuery('api/jobs', { q, state, offset });

function view(list, { params }) {
  const all = states.reduce((sum, state) => sum + (list.states[state] ?? 0), 0);
  const search = h('input', {
    type: 'search', value: params.q ?? '', placeholder: 'Filter by name or id', 'aria-label': 'Filter by name or id',
    oninput: (event) => location.replace(here({ q: event.target.value, offset: null })),
  });
  return [
    h('.title', h('h1', 'Jobs')),
    h('section.card',
      h('header', choices('state', params.state, [['', 'All', all], ...states.map((state) => [state, state, list.states[state] ?? 0])]), h('.aside', search)),
      list.jobs.length ? jobTable(list) : nothing(all || params.q),
      pager(params, list.total)),
  ];
}

function nothing(filtered) {
  return filtered ? empty('No job matches.') : empty('No jobs yet. Start one with ', h('code', 'sluice submit job.yaml'), '.');
}

function jobTable({ jobs, now }) {
  const name = (job) => [
    h('a.name', { href: jobLink(job.id) }, jobName(job)),
    job.error ? h('span.reason.bad', { title: job.error }, job.error) : job.waiting && h('span.reason.warn', { title: job.waiting }, job.waiting),
  ];
  const stages = ({ stages }) => (stages.total ? [stages.skipped > 0 && h('span.faint', `${count(stages.skipped)} skipped · `), fraction(stages)] : dash());
  return table([
    { label: 'Id', class: 'tight faint', cell: (job) => job.id },
    { label: 'Name', class: 'fill', cell: name },
    { label: 'State', cell: (job) => pill(job.state) },
    { label: 'Tasks', cell: (job) => (job.tasks.total ? labelled(progress(job.tasks, job.state), fraction(job.tasks)) : dash()) },
    { label: 'Stages', class: 'number', cell: stages },
    { label: 'Submitted', class: 'number', cell: (job) => time(job.submitted) },
    { label: 'Duration', class: 'number', cell: (job) => duration(between(job.submitted, job.ended ?? now)) },
  ], jobs);
}

export default { pattern: /^\/(jobs\/?)?$/, api, load: (route) => get(api(route)), title: () => 'Jobs', view };
