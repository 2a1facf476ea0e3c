package integration

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/rig"
)

// layer is a tree of packages, and its row in the table of docs/architecture.md.
type layer struct {
	root string
	row  int
}

func (l layer) holds(dir string) bool { return strings.HasPrefix(dir+"/", l.root+"/") }

func documentedLayers(t *testing.T) (layers []layer) {
	t.Helper()
	page, err := os.ReadFile("../docs/architecture.md")
	check(t, err)
	_, section, _ := strings.Cut(string(page), "\n## Packages\n")
	section, _, _ = strings.Cut(section, "\n## ")
	quoted := regexp.MustCompile("`([^`]+)`")
	for row, paths := range regexp.MustCompile(`(?m)^\|[^|]*`).FindAllString(section, -1) {
		for _, match := range quoted.FindAllStringSubmatch(paths, -1) {
			layers = append(layers, layer{match[1], row})
		}
	}
	return layers
}

func TestImportsPointDownTheTableOfPackages(t *testing.T) {
	t.Parallel()
	layers, module := documentedLayers(t), os.DirFS("..")
	layerOf := func(dir string) layer {
		i := slices.IndexFunc(layers, func(l layer) bool { return l.holds(dir) })
		if i < 0 {
			t.Fatalf("docs/architecture.md has no row for %s", dir)
		}
		return layers[i]
	}
	check(t, fs.WalkDir(module, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") || name[0] == '.' {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), "../"+name, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		from := layerOf(path.Dir(name))
		for _, spec := range file.Imports {
			dir, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), rig.Module+"/")
			if ours && !from.holds(dir) && layerOf(dir).row <= from.row {
				t.Errorf("%s imports %s, which is not below it in docs/architecture.md", name, dir)
			}
		}
		return nil
	}))
}
