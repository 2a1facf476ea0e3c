package job

import (
	"strings"
	"testing"
	"time"
)

func TestMoments(t *testing.T) {
	now := time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC)
	for text, want := range map[string]string{
		"2026-03-01": "00:00:00", "2026-03-01 12:30": "12:30:00", "2026-03-01T12:30:05.5Z": "12:30:05.5",
		"2026-03-01 12:00:00+02": "10:00:00", "2026-03-01t12:00:00-01:30": "13:30:00", "90m": "22:30:00",
	} {
		j := mustParse(t, "params: {from: x}\nsteps: [{read: 'stream://S', since: $from}]", map[string]string{"from": text})
		if got := j.Last.Op.(*Read).Since.Time(now).UTC().Format("2006-01-02 15:04:05.9"); got != "2026-03-01 "+want {
			t.Errorf("%s is %s", text, got)
		}
	}
}

func TestStreamKeysThatAreRefused(t *testing.T) {
	const stream = "read: 'stream://S', "
	for keys, want := range map[string]string{
		"read: a.csv, cursor: c":                        "only for stream://",
		"read: ['stream://S', a.csv]":                   "only by itself",
		"read: 'object://b/k', hosts: all":              "only for local files",
		stream + "since: 01/02/2026":                    "takes a time such as",
		stream + "since: 2026-03-01, until: 2026-03-01": "is not after `since`",
		stream + "subject: a.>.b":                       "takes a subject",
		stream + "cursor: a.b":                          "takes a name",
		stream + "format: parquet":                      "for a stream",
		stream + "format: csv":                          "needs `columns`",
		stream + "cursor: c}, {" + stream + "cursor: c": "already used",
	} {
		if _, err := Parse([]byte("steps: [{"+keys+"}]"), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", keys, err, want)
		}
	}
}
