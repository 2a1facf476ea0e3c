// A job's result, document and logs.

import { h } from './dom.js';
import { bytes, count, plural } from './format.js';
import { choices, empty, table } from './widgets.js';

const tabs = ['result', 'document', 'logs'];
const numeric = /^(U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|DECIMAL\(.*\))$/;

export function outputTab(status, { tab }) {
  if (tabs.includes(tab)) return tab;
  return status.state === 'succeeded' ? 'result' : 'document';
}

export function output({ status, history, result, logs }, params) {
  const tab = outputTab(status, params);
  const content = { result: () => resultTable(status, result), document: () => documentText(status, history), logs: () => logPane(logs) }[tab]();
  const partial = tab === 'result' && result?.rows?.length < result?.row_count &&
    [`First ${count(result.rows.length)} of ${plural(result.row_count, 'row')}. `, h('code', `sluice result ${status.id}`), ' gives them all.'];
  return h('section.card', h('header', choices('tab', tab, tabs.map((name) => [name, name])), h('.aside', h('span', partial))), content);
}

function resultTable(status, result) {
  if (!result) return empty(status.ended ? 'Only a job that succeeds has a result.' : 'The result appears when the job succeeds.');
  if (result.problem) return empty(result.problem.message);
  if (!result.row_count) return empty('The result has no rows.');
  const columns = result.columns.map(({ name, type }, i) => ({
    label: [name, h('span.type', type)],
    class: numeric.test(type) ? 'number' : 'value',
    cell: (row) => row[i] ?? h('span.faint', 'null'),
  }));
  return h('.tall.result', table([...columns, { class: 'fill', cell: () => null }], result.rows));
}

function documentText(status, { document: text }) {
  if (!text) return empty(status.state === 'queued' ? 'The document appears once the job is planned.' : 'The history does not have this job’s document.');
  const line = (content) => {
    const [, indent, key, rest] = content.match(/^(\s*(?:- )?)([\w-]+(?=:(?:\s|$)))?(.*)$/s);
    return h('span.line', { class: /^\s*#/.test(content) ? 'faint' : '' }, indent, key && h('span.key', key), rest, '\n');
  };
  return h('pre.tall.document', text.trimEnd().split('\n').map(line));
}

function logPane(logs) {
  if (!logs || logs.problem) return empty(logs?.problem?.message);
  return logs.chunks.length ? logText(logs, true) : empty('No task has written to standard error.');
}

// logText shows chunks of stderr, scrolled to their end.
export function logText({ chunks, omitted_bytes: omitted }, named) {
  return h('.log', h('pre',
    omitted > 0 && h('span.source', `${bytes(omitted)} came before this`),
    chunks.map((c) => [named && h('span.source', `stage ${c.stage}, partition ${c.partition}, attempt ${c.attempt}, on ${c.worker}`), c.text])));
}
