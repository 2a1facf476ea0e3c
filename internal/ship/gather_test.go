package ship

import (
	"os"
	"path/filepath"
	"testing"
)

func TestGatherPassesOverALinkedPythonCache(t *testing.T) {
	t.Chdir(t.TempDir())
	dir := t.TempDir()
	must(t, os.Mkdir("__pycache__", 0o755))
	must(t, linkTheRest(dir, map[string]bool{".": true}))
	must(t, os.WriteFile(filepath.Join(dir, "report.txt"), []byte("made"), 0o644))
	must(t, Gather(nil, dir))
	if text, err := os.ReadFile("report.txt"); string(text) != "made" {
		t.Errorf("the command's file holds %q: %v", text, err)
	}
}
