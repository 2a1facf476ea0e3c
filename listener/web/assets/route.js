// All that a visitor has chosen is in the address, so any view can be linked to.

// current gives the address's path, and its parameters.
export function current() {
  const [path, query] = location.hash.slice(1).split('?');
  return { path: path || '/', params: Object.fromEntries(new URLSearchParams(query)) };
}

// withQuery adds the parameters that have a value to a path.
export function withQuery(path, params = {}) {
  const given = Object.entries(params).filter(([, value]) => value !== undefined && value !== null && value !== '');
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

// here gives this page's address with some parameters changed.
export function here(changes) {
  const { path, params } = current();
  return `#${withQuery(path, { ...params, ...changes })}`;
}

export const jobLink = (job) => `#/jobs/${job}`;
export const stageLink = (job, stage) => `${jobLink(job)}/stages/${stage}`;

// get fetches JSON. Its error has the status, if the server answered at all.
export async function get(path, params) {
  const response = await fetch(withQuery(path, params)).catch(() => {
    throw new Error('The server does not answer.');
  });
  if (response.ok) return response.json();
  const isJSON = response.headers.get('Content-Type') === 'application/json';
  const message = isJSON ? (await response.json()).error : await response.text();
  throw Object.assign(new Error(message), { status: response.status });
}
