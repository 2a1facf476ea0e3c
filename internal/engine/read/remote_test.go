package read

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/bustest"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/remote"
	"github.com/sluice/sluice/internal/remote/remotetest"
)

func setupRemote(tb testing.TB) *fixture {
	tb.Helper()
	f := setup(tb)
	b, _ := bustest.Start(tb)
	f.env.Remote = &remote.Stores{Own: b}
	return f
}

// upload copies local files to the same names in a bucket.
func (f *fixture) upload(url string, names ...string) remote.Bucket {
	f.tb.Helper()
	at, _ := remote.Parse(url)
	bucket, err := f.env.Remote.Bucket(f.ctx, at)
	f.must(err)
	for _, name := range names {
		content, err := os.ReadFile(name)
		f.must(err)
		f.must(remote.WriteAll(f.ctx, bucket, name, content))
	}
	return bucket
}

func TestBucketsReadAsFilesDo(t *testing.T) {
	f := setupRemote(t)
	small := files{
		"t/day=1/a.csv": "\uFEFFn;x\r\n1;1,5\r\n", "t/day=2/b.csv": "x;n\n2,5;2\n", "t/_SUCCESS": "", "t/.hidden/c.csv": "n\n9\n",
		"t2/d.csv": "n\n3\n", "report [1].csv": "n\n4\n", "empty.csv": "", "bad.csv": "a,b\n1,2\n3\n", "bad.parquet": "PAR1",
	}
	f.write(small)
	names := []string{"big.csv", "big.jsonl.gz", "big.parquet", "quoted.csv"}
	for _, name := range names {
		text := map[bool]string{true: "'a' || chr(10) || range", false: "md5(range::VARCHAR)"}[name == "quoted.csv"]
		options := map[bool]string{true: "(ROW_GROUP_SIZE 4096)"}[name == "big.parquet"]
		f.exec(fmt.Sprintf("COPY (SELECT range AS n, %s AS text FROM range(20000)) TO '%s' %s", text, name, options))
	}
	for name := range small {
		names = append(names, name)
	}
	objects, _ := remotetest.NewObjectStore(t, f.env.Remote.Own, jetstream.ObjectStoreConfig{})
	for _, url := range []string{remotetest.NewS3(t).Use(t).URL, objects} {
		f.upload(url, names...)
		for _, path := range slices.Concat(names[:4], []string{"t", "t/", "t/*", "t*/**/*.csv", "t/day={1,3}", "report [1].csv", "empty.csv", "bad.csv", "bad.parquet"}) {
			spec := job.Read{Paths: []string{path}, SplitSize: 150_000}
			want, wantErr := f.read(spec, everything)
			spec.Paths[0] = url + "/" + path
			got, err := f.read(spec, everything)
			if got.String() != want.String() || got.splits != want.splits || strings.ReplaceAll(fmt.Sprint(err), url+"/", "") != fmt.Sprint(wantErr) {
				t.Errorf("%s gives %.200s (%v), want %.200s (%v)", spec.Paths[0], got, err, want, wantErr)
			}
		}
	}
}

func TestS3ParquetFetchesOnlyWhatItNeeds(t *testing.T) {
	f, s3 := setupRemote(t), remotetest.NewS3(t).Use(t)
	f.exec(`COPY (SELECT range AS n, sha256(range::VARCHAR) AS a, {'x': md5(range::VARCHAR)} AS b, (range % 7)::VARCHAR AS k FROM range(100000))
		TO 'a.parquet' (ROW_GROUP_SIZE 16384)`)
	f.upload(s3.URL, "a.parquet")
	info, err := os.Stat("a.parquet")
	f.must(err)
	for _, test := range []struct {
		need  Need
		share float64
	}{{everything, 1.2}, {Need{Columns: []string{"n", "k"}}, 0.25}, {Need{Columns: []string{"b"}}, 0.6}, {Need{}, 0.15}} {
		want, err := f.read(paths("a.parquet"), test.need)
		f.must(err)
		s3.Sent.Store(0)
		got, err := f.read(job.Read{Paths: []string{s3.URL + "/a.parquet"}, SplitSize: info.Size()/3 + 1}, test.need)
		if f.want(got, err, want.String()); got.splits != 3 || float64(s3.Sent.Load()) > test.share*float64(info.Size()) {
			t.Errorf("%+v took %d of %d bytes in %d splits", test.need, s3.Sent.Load(), info.Size(), got.splits)
		}
	}
}

func TestBucketChangesAreNoticed(t *testing.T) {
	f := setupRemote(t)
	objects, _ := remotetest.NewObjectStore(t, f.env.Remote.Own, jetstream.ObjectStoreConfig{})
	for _, url := range []string{remotetest.NewS3(t).Use(t).URL, objects} {
		var tables [2]*Table
		var identities [2][]byte
		for i := range tables {
			f.write(files{"t/a.csv": fmt.Sprint("n\n", i)})
			f.upload(url, "t/a.csv")
			var err error
			tables[i], err = List(f.ctx, f.env, new(paths(url+"/t")), false)
			f.must(err)
			identities[i], _ = tables[i].Identity()
		}
		if _, err := f.scan(tables[0], everything); kindOf(err) != dag.Replan || bytes.Equal(identities[0], identities[1]) {
			t.Errorf("%s: an object of the same size passed for the old one: %v", url, err)
		}
		f.must(remote.WriteAll(f.ctx, f.upload(url), "t/"+remote.Unfinished, nil))
		f.must(remote.WriteAll(f.ctx, f.upload(url), "t/d=1/h=2/part-0.csv", nil))
		for _, key := range []string{"t", "t/a*", "t/d=1", "t/d=*", "t/d=1/h=2/part-*"} {
			_, err := matching(f.ctx, f.upload(url), remote.Location{Key: key}, 0)
			f.wantFatal(err, "half written")
		}
	}
}

// stream makes one with these messages, and gives a step that reads it.
func (f *fixture) stream(spec job.Read, payloads ...string) job.Read {
	f.tb.Helper()
	name := rand.Text()
	remotetest.NewStream(f.tb, f.env.Remote.Own, jetstream.StreamConfig{Name: name})
	remotetest.Publish(f.tb, f.env.Remote.Own, strings.ToLower(name)+".x", payloads...)
	spec.Paths = []string{"stream://" + name}
	return spec
}

func TestMessages(t *testing.T) {
	f := setupRemote(t)
	const envelope = "subject VARCHAR, seq BIGINT, time TIMESTAMP, "
	need := Need{Columns: []string{"seq", "line", "a", "b", "time_1"}}
	json, csv := job.Read{Format: job.JSON}, job.Read{Format: job.CSV, Columns: declare("a", "BIGINT", "b", "VARCHAR")}
	headed := job.Read{Format: job.CSV, Header: new(true)}
	for _, test := range []struct {
		spec        job.Read
		payloads    []string
		want, fails string
	}{
		{payloads: []string{"one\n", "", "two \"lines\"\r\nhere"}, want: "line VARCHAR\n1|one\n2|\n3|two \"lines\"\r\nhere"},
		{spec: json, payloads: []string{`{"a":1}`, "", "{\n \"a\": 2\n}\n", `[{"a":3},{"a":4}]`, "{\"a\":5}\n{}"}, want: "a BIGINT\n1|1\n3|2\n4|3\n4|4\n5|5\n5|NULL"},
		{spec: json, payloads: []string{`{"a":NaN}`, `[{"a":-Infinity},]`}, want: "a DOUBLE\n1|nan\n2|-inf"},
		{spec: json, payloads: []string{`{"time":"noon"}`}, want: "time_1 VARCHAR\n1|noon"},
		{spec: csv, payloads: []string{"1,x", "a,b\n2,\"y,\nz\"\r\n3,"}, want: "a BIGINT, b VARCHAR\n1|1|x\n2|2|y,\nz\n2|3|NULL"},
		{spec: headed, payloads: []string{"a;b\n1;x", "a;b\r\n2;y\r\n"}, want: "a BIGINT, b VARCHAR\n1|1|x\n2|2|y"},
		{spec: headed, payloads: []string{"a,b\n1,x", "b,a\ny,2"}, fails: "seq 2: the message does not start with the header"},
		{spec: csv, payloads: []string{"1,x", "z,y"}, fails: `seq 2, column "a"`},
		{spec: json, payloads: []string{`{"a":1}`, `[{"a":2},`}, fails: "seq 2: malformed JSON"},
		{payloads: []string{"a", "\xff"}, fails: "seq 2: the message is not UTF-8"},
	} {
		r, err := f.read(f.stream(test.spec, test.payloads...), need)
		if test.fails != "" {
			f.wantFatal(err, test.fails)
		} else {
			f.want(r, err, envelope+test.want)
		}
	}

	json.Rejects = "bad"
	r, err := f.read(f.stream(json, `{"a":1}`, "oops", "\xff"), need)
	if f.want(r, err, envelope+"a BIGINT\n1|1"); len(r.rejects) != 2 || !strings.Contains(r.rejects[0], "|2|NULL|malformed JSON") {
		t.Errorf("rejected: %q", r.rejects)
	}
	json.Since.At = time.Now().Add(time.Hour)
	r, err = f.read(f.stream(json, `{"a":1}`), everything)
	f.want(r, err, envelope+"a BIGINT")
}

func TestManyMessagesGiveTheSameRowsInEveryWay(t *testing.T) {
	f := setupRemote(t)
	payloads := make([]string, 9000)
	for i := range payloads {
		payloads[i] = fmt.Sprintf(`{"a": %d, "pad": "%040d"}`, i, i)
	}
	for odd, a := range map[string]string{
		`{"a":7}`: "7", `{ }`: "NULL", "{\n\"a\":7}": "7", `{"a":"late"}`: "late", `{"sluice message line":1,"a":7}`: "7", `{"a":7} x`: "",
	} {
		payloads[8000] = odd
		for _, size := range []int64{0, 20_000} {
			before := time.Now().UTC().Format("2006-01-02 15:04:05")
			spec := f.stream(job.Read{Format: job.JSONL, SplitSize: size}, payloads...)
			r, err := f.read(spec, Need{Columns: []string{"subject", "seq", "time", "a"}})
			if a == "" {
				f.wantFatal(err, "seq 8001: malformed JSON")
				continue
			}
			if f.must(err); len(r.rows) != len(payloads) {
				t.Fatalf("%s: %d rows", odd, len(r.rows))
			}
			for i, row := range r.rows {
				cells, want := strings.Split(row, "|"), map[bool]string{true: a, false: fmt.Sprint(i)}[i == 8000]
				if !strings.HasSuffix(cells[0], ".x") || cells[1] != fmt.Sprint(i+1) || cells[2] < before || cells[3] != want {
					t.Fatalf("%s: row %d is %s", odd, i, row)
				}
			}
		}
	}
}
