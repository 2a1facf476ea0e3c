package read

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/confine"
	"github.com/sluice/sluice/internal/job"
)

func TestRejects(t *testing.T) {
	f := setup(t)
	f.write(files{
		"a.csv":   "id,n\n1,1\n2,1.5\n3\n\"4\n\",\"x\"y\n5,\xff\n6,\n7,1,1\n",
		"a.jsonl": "{\"id\":1,\"n\":1}\n{\"id\":2,\"n\":\"x\"}\n{\"junk\":3,\n[4]\n{\"id\":6}\n",
	})
	for path, want := range map[string][]string{
		"a.csv": {`a.csv|3|n|"1.5" is not a valid INTEGER|2,1.5`, "a.csv|4|n|expected 2", "a.csv|5|NULL|a quoted value",
			"a.csv|7|NULL|the text is not valid UTF-8", "a.csv|9|NULL|expected 2"},
		"a.jsonl": {`a.jsonl|2|n|"x" is not a valid INTEGER|{"id":2,"n":"x"}`, "a.jsonl|3|NULL|malformed JSON", "a.jsonl|4|NULL|a row must be"},
	} {
		for _, size := range []int64{0, 5} {
			// The declared column decides, even though the query does not use it.
			r, err := f.read(job.Read{Paths: []string{path}, Columns: declare("n", "int"), Rejects: "bad", SplitSize: size}, Need{Columns: []string{"id"}})
			f.want(r, err, "id BIGINT, n INTEGER\n1\n6")
			if !slices.EqualFunc(r.rejects, want, strings.HasPrefix) {
				t.Errorf("split size %d: got rejects\n%s", size, strings.Join(r.rejects, "\n"))
			}
		}
	}
}

func TestCommandOutput(t *testing.T) {
	f := setup(t)
	f.parquet("typed", "SELECT 'x' AS b, 1::BIGINT AS a")
	read := func(format job.Format, content string) (r result, err error) {
		f.write(files{"out": content})
		columns := declare("a", "int", "b", "text")
		if format == job.Text {
			columns = nil
		}
		scan, err := OpenOutput(f.ctx, f.env, "out", "the output", format, columns)
		if err == nil {
			err = f.drain(scan, &r, false)
		}
		return r, err
	}
	for _, c := range []struct {
		format        job.Format
		content, want string
	}{
		{job.Text, "a\rb\n\n", "\na\rb\n"},
		{job.Text, strings.Repeat("a\n", smallPiece), strings.Repeat("\na", smallPiece)},
		{job.CSV, "1,x\n,\n2,\"\"\n", "\n1|x\nNULL|NULL\n2|"},
		{job.CSV, "b,a\nx,1\n", "\n1|x"},
		{job.TSV, "1\ta,b\n", "\n1|a,b"},
		{job.JSONL, `{"b":"x","a":1,"c":2}`, "\n1|x"},
		{job.Parquet, string(must(os.ReadFile("typed"))), "\n1|x"},
		{job.Parquet, "", ""},
	} {
		r, err := read(c.format, c.content)
		f.want(r, err, c.want)
	}
	_, err := read(job.CSV, "1,x\n1.5,y\n")
	f.wantFatal(err, `the output, line 2, column "a"`)
	_, err = read(job.JSONL, "{}\nWarning: x\n")
	f.wantFatal(err, "the output, line 2")
}

func TestChangedFileIsNoticed(t *testing.T) {
	f := setup(t)
	f.write(csv("a\n1\n"))
	spec := paths("a.csv")
	table := must(List(f.ctx, f.env, &spec, false))
	scan := must(Open(f.ctx, f.env, &table.Schema, table.Split(1, 0)[0], everything))
	before, reusable := table.Identity()
	if again, _ := must(List(f.ctx, f.env, &spec, false)).Identity(); !reusable || !bytes.Equal(before, again) {
		t.Error("an untouched file has no lasting identity")
	}

	modified := must(os.Stat("a.csv")).ModTime()
	f.write(csv("a\n2\n"))
	f.must(os.Chtimes("a.csv", modified, modified))
	if after, _ := must(List(f.ctx, f.env, &spec, false)).Identity(); bytes.Equal(before, after) {
		t.Error("a rewrite with the same size and time kept the identity")
	}
	f.must(os.Remove("a.csv"))
	_, gone := f.scan(table, everything)
	for _, err := range []error{scan.Finish(f.ctx, nil), gone} {
		if failure, ok := errors.AsType[*dag.Failure](err); !ok || failure.Kind != dag.Replan || failure.Hint != nil || !strings.Contains(failure.Message, "`hosts`") {
			t.Errorf("got %v", err)
		}
	}
}

func TestQueryErrorIsNotBlamedOnTheInput(t *testing.T) {
	f := setup(t)
	f.write(csv("a\n1\n"))
	table := must(List(f.ctx, f.env, new(paths(".")), false))
	scan := must(Open(f.ctx, f.env, &table.Schema, table.Split(1, 0)[0], everything))
	own := f.query("SELECT error('"+misfitMark+"0 0 0 ' || a) FROM ("+scan.SQL+")", new([]string))
	if err := scan.Finish(f.ctx, own); own == nil || !errors.Is(err, own) {
		t.Errorf("got %v, want %v", err, own)
	}
}

func TestHosts(t *testing.T) {
	f := setup(t)
	spec := job.Read{Paths: []string{"*.csv"}, AllHosts: true}
	var tables []*Table
	for host, content := range map[string]files{"b": csv("n,host\n1.5,web\n"), "a": csv("n\n1\n"), "idle": nil} {
		f = f.in(t)
		f.env.Host = host
		f.write(content)
		tables = append(tables, carried(f, must(List(f.ctx, f.env, &spec, false))))
		if content == nil {
			_, err := Merge(&spec, tables[len(tables)-1:])
			f.wantFatal(err, "*.csv", "any host")
		}
	}
	table := must(Merge(&spec, tables))
	r, err := f.scan(table, everything)
	f.want(r, err, "n DOUBLE, host_1 VARCHAR, host VARCHAR\n1.0|NULL|a\n1.5|web|b")
	if splits := table.Split(1, 1); len(splits) != 2 || splits[0].Host != "a" || splits[1].Host != "b" {
		t.Errorf("got splits %v", splits)
	}
}

func TestLinksStayConfined(t *testing.T) {
	f := setup(t)
	f.write(files{"root/ok/a.txt": "a", "root/leaky/a.txt": "a", "secret/s.txt": "s"})
	f.must(os.Symlink("../../secret", "root/leaky/out"))
	f.must(os.Symlink(".", "root/ok/loop"))
	table := must(List(f.ctx, f.env, new(paths("secret")), false))
	f.env.Paths = must(confine.New([]string{"root"}, nil))
	for _, path := range []string{"secret", "root/leaky", "root/*/*/s.txt", "root/../sec*/*"} {
		_, err := f.read(paths(path), everything)
		f.wantFatal(err, "--root")
	}
	_, err := f.scan(table, everything)
	f.wantFatal(err, "--root")
	r, err := f.read(paths("root/ok"), everything)
	f.want(r, err, "line VARCHAR\na")
}

func TestSplitCounts(t *testing.T) {
	const mb = 1 << 20
	for _, c := range []struct {
		files                          int
		size                           int64
		slots, partitions, splits, cut int
	}{
		{files: 0, slots: 4, splits: 1},
		{files: 8, size: 1000, slots: 4, splits: 1},
		{files: 10_000, size: 100, slots: 4, splits: 4},
		{files: 8, size: 50 * mb, slots: 2, splits: 2},
		{files: 1, size: 100 * mb, slots: 4, splits: 4, cut: 3},
		{files: 1, size: 1100 * mb, slots: 2, splits: 6, cut: 5},
		{files: 2, size: mb, slots: 2, partitions: 5, splits: 5, cut: 4},
	} {
		table := Table{Files: slices.Repeat([]File{{Stamp: Stamp{Size: c.size}}}, c.files)}
		splits := table.Split(c.slots, c.partitions)
		var pieces int
		var size int64
		for _, split := range splits {
			pieces, size = pieces+len(split.Pieces), size+split.Bytes
		}
		if len(splits) != c.splits || pieces != c.files+c.cut || size != c.size*int64(c.files) {
			t.Errorf("%+v: got %d splits, %d pieces, %d bytes", c, len(splits), pieces, size)
		}
	}
}

func BenchmarkTinyFiles(b *testing.B) {
	f := setup(b)
	for i := range 10_000 {
		f.write(files{fmt.Sprintf("part=%d/%d.csv", i%10, i): "a,b\n1,x\n2,y\n"})
	}
	for b.Loop() {
		if r, err := f.read(paths("."), everything); err != nil || len(r.rows) != 20_000 {
			b.Fatal(len(r.rows), err)
		}
	}
}
