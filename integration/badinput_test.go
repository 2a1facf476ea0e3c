package integration

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/client"
)

func TestBadJobFailsAloneWithStepPlaceAndCause(t *testing.T) {
	t.Parallel()
	j, dir := startLocal(t, 2), t.TempDir()
	gate := filepath.Join(dir, "gate")
	bystander := j.submit("{params: {gate: null}, steps: [{run: 'until [ -e \"$gate\" ]; do sleep 0.01; done; echo fine'}]}", "gate", gate)

	for _, bad := range []struct {
		document string
		says     []string
	}{
		{"", []string{"empty"}},
		{"\x00\xff\xfe", nil},
		{strings.Repeat("[", 100_000), []string{"deep"}},
		{"steps:\n  - range: 3\n  - selct: n", []string{"line 3", `"select"`}},
		{"steps:\n  - range: 3\n  - {id: twice, select: m * 2}", []string{"line 3", `"twice"`, `"m"`}},
		{"steps:\n  - range: 3\n  - select: n +", []string{"line 3", "select-2", "syntax"}},
		{"steps:\n  - range: 3\n  - select: sum(n)", []string{"line 3", "aggregate"}},
		{"steps:\n  - rows: [{s: one}]\n  - select: s::INT AS n", []string{"line 3", "select-2", "one"}},
		{"steps:\n  - read: " + dir + "/absent.csv", []string{"line 2", "read-1", "absent.csv"}},
		{"steps:\n  - run: echo broken pipes >&2; exit 3", []string{"line 2", "run-1", "status 3", "broken pipes"}},
		{"steps:\n  - range: 3\n  - call: absent", []string{"line 3", "absent"}},
	} {
		contains(t, j.failure(j.submit(bad.document)), bad.says...)
	}
	writeFile(t, gate, "")
	equal(t, "the bystander's result", j.rows(bystander), "{\"line\":\"fine\"}\n")
}

func TestJunkOnAnySubjectIsSkipped(t *testing.T) {
	t.Parallel()
	j := startLocal(t, 2)
	conn := j.Bus().Conn
	const job = "{reuse: false, steps: [{range: 100, partitions: 4}, {repartition: 3}, {aggregate: sum(n) AS total}]}"

	// Watching one job shows which subjects are in use.
	seen, err := conn.SubscribeSync("sluice.>")
	check(t, err)
	j.checkEvents(j.submit(job))
	subjects := map[string]bool{
		"sluice.cancel": true, "sluice.knock": true, "sluice.run": true, "sluice.leader.fact": true, "sluice.logs.1": true,
		"sluice.leader.snapshot": true, "sluice.leader.epoch": true, "sluice.due.x": true,
	}
	for pending, _, _ := seen.Pending(); pending > 0; pending-- {
		msg, err := seen.NextMsg(patience)
		check(t, err)
		subjects[msg.Subject] = true
	}
	check(t, seen.Unsubscribe())

	for subject := range subjects {
		for _, junk := range [][]byte{
			nil, []byte("hello"), {bus.FormatVersion, 0x80}, {bus.FormatVersion, 0xdd, 0xff, 0xff, 0xff, 0xff},
			{bus.FormatVersion + 1, 0x80}, append([]byte{bus.FormatVersion}, bytes.Repeat([]byte{0x91}, 500_000)...),
		} {
			check(t, conn.Publish(subject, junk))
		}
		check(t, conn.PublishMsg(&nats.Msg{Subject: subject, Header: nats.Header{"Sluice-Object": {"absent"}}}))
		check(t, conn.PublishMsg(&nats.Msg{Subject: subject, Header: nats.Header{"Status": {"100"}}}))
	}
	id := j.submit(job)
	equal(t, "result", j.rows(id), "{\"total\":4950}\n")
	j.checkEvents(id)
}

func TestLargeMessagesAndResultsTravelByReference(t *testing.T) {
	t.Parallel()
	j := startLocal(t, 2)
	status := j.end(j.submit("steps: [{range: 60000, partitions: 2}, {select: [n, 'md5(n::TEXT) AS digest']}]"))
	if status.Result == "" || status.Rows != nil {
		t.Errorf("the result is not an object: %s %s", status.State, status.Error)
	}
	next := 0
	for row, err := range client.Rows[struct{ N int }](bounded(t), j.Client, status) {
		check(t, err)
		equal(t, "n", row.N, next)
		next++
	}
	equal(t, "rows", next, 60000)
	equal(t, "row_count", status.RowCount, 60000)
}

func TestResultPastItsLimitIsRefused(t *testing.T) {
	t.Parallel()
	j := startLocal(t, 1)
	contains(t, j.failure(j.submit("steps: [{range: 1000000, partitions: 1}, {select: \"repeat('x', 1000) AS text\"}]")), "128 MiB", "write")
}

func TestLogOfANoisyCommandKeepsItsHeadAndTail(t *testing.T) {
	t.Parallel()
	j := startLocal(t, 1)
	id := j.submit("steps: [{run: 'seq 3000000 >&2'}]")
	j.rows(id)
	var log strings.Builder
	check(t, j.Logs(bounded(t), id, false, func(chunk bus.LogChunk) error {
		log.Write(chunk.Text)
		return nil
	}))
	const written, kept = 22_888_896, 160 << 10
	note := fmt.Sprintf("\n[%d bytes omitted]\n", written-kept)
	equal(t, "bytes kept", log.Len(), kept+len(note))
	equal(t, "head, note and tail", strings.HasPrefix(log.String(), "1\n2\n") && strings.Contains(log.String(), note) && strings.HasSuffix(log.String(), "\n3000000\n"), true)
}
