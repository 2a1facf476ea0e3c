package ship

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/bustest"
	"github.com/sluice/sluice/internal/confine"
	"github.com/sluice/sluice/internal/job"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fails(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestOwnFilesCountByNameAndContent(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.Mkdir("lib", 0o700))
	must(t, os.Symlink(".", "lib/loop"))
	var cache Cache
	var previous []File
	for _, change := range [][2]string{{"run.py", "a"}, {"run.py", "b"}, {"lib/x", "a"}, {"other.py", ""}, {"lib/x", "b"}} {
		must(t, os.WriteFile(change[0], []byte(change[1]), 0o600))
		files, err := cache.List(t.Context(), confine.Paths{}, "", []string{"*.py", "lib"})
		if must(t, err); slices.Equal(files, previous) {
			t.Errorf("after %v the list is the old one", change)
		}
		previous = files
	}
	if dir, err := cache.Lay(t.Context(), previous, "unused"); err != nil || dir != "" {
		t.Errorf("got %q, %v", dir, err)
	}
	must(t, os.WriteFile("run.py", []byte("changed"), 0o600))
	_, err := cache.Lay(t.Context(), previous, "unused")
	fails(t, err, "run.py: this worker lacks it, or has another version")

	paths, err := confine.New([]string{"lib"}, nil)
	must(t, err)
	_, err = cache.List(t.Context(), paths, "", []string{"run.py"})
	fails(t, err, "run.py")
	_, err = cache.List(t.Context(), paths, "", []string{"lib/absent"})
	fails(t, err, "nothing matches lib/absent")
}

func TestShippedFilesStayAsTheyWereSent(t *testing.T) {
	b, _ := bustest.Start(t)
	t.Chdir(t.TempDir())
	must(t, os.WriteFile("run", []byte("script"), 0o700))
	must(t, os.WriteFile("same", []byte("script"), 0o600))
	parsed, err := job.Parse([]byte(`steps: [{run: ./run, files: [./run, "*"]}]`), nil)
	must(t, err)
	name, err := Send(t.Context(), b, parsed)
	must(t, err)
	stream, err := b.JS.Stream(t.Context(), "OBJ_sluice-files")
	must(t, err)
	before := stream.CachedInfo().State.LastSeq
	_, err = Send(t.Context(), b, parsed)
	must(t, err)
	if info, err := stream.Info(t.Context()); err != nil || info.State.LastSeq != before {
		t.Errorf("the files were stored again: %v", err)
	}

	t.Chdir(t.TempDir())
	cache := Cache{Bus: b, Dir: t.TempDir()}
	files, err := cache.List(t.Context(), confine.Paths{}, name, []string{"./run", "*"})
	must(t, err)
	for range 2 {
		dir, err := cache.Lay(t.Context(), files, filepath.Join(t.TempDir(), "task"))
		must(t, err)
		for name, mode := range map[string]os.FileMode{"run": 0o555, "same": 0o444} {
			path := filepath.Join(dir, name)
			info, err := os.Stat(path)
			must(t, err)
			if content, _ := os.ReadFile(path); string(content) != "script" || info.Mode() != mode {
				t.Errorf("%s has %q and mode %v", name, content, info.Mode())
			}
			must(t, os.Chmod(path, 0o700))
			must(t, os.WriteFile(path, []byte("spoilt"), 0o700))
		}
	}
	must(t, stream.Purge(t.Context()))
	_, err = cache.List(t.Context(), confine.Paths{}, name, []string{"*"})
	fails(t, err, "expired")
	_, err = cache.List(t.Context(), confine.Paths{}, "../x", []string{"*"})
	fails(t, err, "not the digest")
}
