// Chooses the page, and keeps it up to date.
//
// A page has a pattern for its path; api, the path of its JSON; load, which gets its
// data, given what it got last; title and view; and final, if it can stop changing.

import { h, render } from './dom.js';
import { plural } from './format.js';
import job from './job.js';
import jobs from './jobs.js';
import { current, get } from './route.js';
import stage from './stage.js';
import { alert } from './widgets.js';
import workers from './workers.js';

const pages = [jobs, job, stage, workers];
const refreshEvery = 1000;
const main = document.getElementById('page');

// visit counts changes of address. An answer for an earlier one is discarded.
let visit = 0;
let shown = {};
let cluster;

function locate() {
  const { path, params } = current();
  const page = pages.find((p) => p.pattern.test(path));
  return { page, path, params, ...page?.pattern.exec(path).groups };
}

// pause waits for the next refresh, and for the tab to be visible.
async function pause(ms) {
  await new Promise((resolve) => setTimeout(resolve, ms));
  if (document.hidden) await new Promise((resolve) => document.addEventListener('visibilitychange', resolve, { once: true }));
}

async function follow() {
  const mine = ++visit;
  const route = locate();
  drawBar();
  if (!route.page) return show(route, undefined, new Error('There is no such page.'));
  while (mine === visit) {
    const last = shown.path === route.path ? shown.data : undefined;
    try {
      const data = await route.page.load(route, last);
      if (mine !== visit) return;
      show(route, data);
      if (route.page.final?.(data)) return;
      if (data.history?.loading) continue; // the server has done the waiting
    } catch (error) {
      if (mine === visit) show(route, error.status < 500 ? undefined : last, error);
    }
    await pause(refreshEvery);
  }
}

function show(route, data, error) {
  if (shown.path !== route.path) {
    main.replaceChildren();
    scrollTo(0, 0);
  }
  shown = { path: route.path, data };
  const heading = data ? 'This page may be out of date' : error?.status === 404 ? 'Not found' : 'Cannot show this page';
  document.title = data ? `${route.page.title(data)} · Sluice` : 'Sluice';
  render(main, h('.stack', error && alert(data ? 'warn' : 'bad', heading, h('p', error.message))), h('.stack', data && route.page.view(data, route)));
}

function drawBar() {
  const route = locate();
  const tab = (href, label, active) => h('a', { href, 'aria-current': active && 'page' }, label);
  render(document.getElementById('bar'), h('.inner',
    h('a.brand', { href: '#/' }, h('img', { src: 'assets/icon.svg', alt: '' }), 'Sluice'),
    h('nav', tab('#/', 'Jobs', route.page !== workers), tab('#/workers', 'Workers', route.page === workers)),
    h('.aside', cluster && clusterState(), route.page && h('a.button', { href: route.page.api(route) }, 'JSON'),
      h('button.button', { onclick: switchTheme, title: 'Switch between light and dark', 'aria-label': 'Switch between light and dark' }, h('i.theme')))));
}

function clusterState() {
  const state = (kind, text) => h('a.pill.plain', { class: kind, href: '#/workers', title: cluster.problem }, text);
  if (cluster.offline) return state('bad', 'Disconnected');
  if (!cluster.scheduler) return state('bad', 'No scheduler');
  const n = cluster.scheduler.workers.length;
  return n ? state('good', plural(n, 'worker')) : state('warn', 'No workers');
}

async function followCluster() {
  for (;;) {
    cluster = await get('api/scheduler').catch((error) => ({ offline: true, problem: error.message }));
    drawBar();
    await pause(2 * refreshEvery);
  }
}

// switchTheme forgets a choice that matches the system's, which then leads again.
function switchTheme() {
  const system = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
  if ((localStorage.theme ?? system) === system) localStorage.theme = system === 'dark' ? 'light' : 'dark';
  else delete localStorage.theme;
  applyTheme();
}

function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.theme ?? '';
}

addEventListener('hashchange', follow);
follow();
followCluster();
applyTheme();
