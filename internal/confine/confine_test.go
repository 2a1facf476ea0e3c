package confine

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestResolve(t *testing.T) {
	base, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(base)
	paths, err := New([]string{"root"}, []string{"root/state"})
	if err := errors.Join(err,
		os.MkdirAll("root/in", 0o755), os.MkdirAll("outside/deep", 0o755),
		os.Symlink("in", "root/near"), os.Symlink("../outside/deep", "root/far"), os.Symlink("../outside/new", "root/dangling"),
	); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{"root": "root", "root/near/new/file": "root/in/new/file", "root/in/../statement": "root/statement"} {
		if got, err := paths.Resolve(path); err != nil || got != filepath.Join(base, want) {
			t.Errorf("%s: got %q, %v", path, got, err)
		}
	}
	for path, cause := range map[string]string{
		"rootless": "--root", "root/..": "--root", "root/far/x": "--root", "root/far/../x": "--root", "root/dangling": "--root",
		"root/state/secret": "data folder",
	} {
		if _, err := paths.Resolve(path); !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v", path, err)
		}
	}
	if _, err := (Paths{}).Resolve("outside"); err != nil {
		t.Errorf("without roots: %v", err)
	}
}
