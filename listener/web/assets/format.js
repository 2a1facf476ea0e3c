// How numbers, sizes and times read. Durations are in nanoseconds.

export const count = (n) => n.toLocaleString('en-US');
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;
export const words = (name) => name.replaceAll('_', ' ');

const threeDigits = (n) => String(Number(n.toPrecision(n >= 999.5 ? 4 : 3)));

export function bytes(n) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'];
  const power = n > 0 ? Math.min(Math.floor(Math.log2(n) / 10), units.length - 1) : 0;
  return `${threeDigits(n / 1024 ** power)} ${units[power]}`;
}

export function duration(ns) {
  if (ns <= 0) return '0 s';
  if (ns < 999.5e3) return `${threeDigits(ns / 1e3)} µs`;
  if (ns < 999.5e6) return `${threeDigits(ns / 1e6)} ms`;
  if (ns < 59.95e9) return `${threeDigits(ns / 1e9)} s`;
  const seconds = Math.round(ns / 1e9);
  const [n, large, small] = seconds < 3600 ? [seconds, 'min', 's'] : [Math.floor(seconds / 60), 'h', 'min'];
  return `${Math.floor(n / 60)} ${large}${n % 60 ? ` ${n % 60} ${small}` : ''}`;
}

// instant keeps the fraction of a millisecond, which Date drops.
function instant(time) {
  const [, fraction = ''] = time.match(/\.\d{3}(\d+)/) ?? [];
  return Date.parse(time) + Number(`0.${fraction}`);
}

export const between = (from, to) => (instant(to) - instant(from)) * 1e6;

// took adds up a stage's attempts. One that is not over counts until end.
export function took(runs = [], end) {
  return runs.filter((run) => run.started).reduce((sum, run) => sum + between(run.started, run.ended ?? end), 0);
}

// clock gives the local time, with the date unless that is today.
export function clock(time) {
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString(undefined, { timeStyle: 'medium', dateStyle: today ? undefined : 'medium', hourCycle: 'h23' });
}

export const percent = (part, whole) => `${whole > 0 ? Math.min(100, (100 * part) / whole).toFixed(3) : 0}%`;

// measures names the metrics of a task, and says how each reads.
export const measures = {
  run_ns: { label: 'Run time', format: duration },
  queue_ns: { label: 'Queue time', format: duration },
  rows_in: { label: 'Rows in', format: count },
  bytes_in: { label: 'Bytes in', format: bytes },
  rows_out: { label: 'Rows out', format: count },
  bytes_out: { label: 'Bytes out', format: bytes },
  shuffle_local_bytes: { label: 'Shuffle local', format: bytes },
  shuffle_remote_bytes: { label: 'Shuffle remote', format: bytes },
  spill_bytes: { label: 'Spill', format: bytes },
};
