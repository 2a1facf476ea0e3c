package read

import (
	"iter"
	"net/url"
	"path/filepath"
	"strings"
)

// folderValues gives the keys and values of a path's key=value folders. A null
// value is nil.
func folderValues(path string) iter.Seq2[string, *string] {
	return func(yield func(string, *string) bool) {
		if !strings.Contains(path, "=") {
			return
		}
		for folder := range strings.SplitSeq(filepath.Dir(path), "/") {
			key, text, ok := strings.Cut(folder, "=")
			if !ok || key == "" {
				continue
			}
			value := new(unescape(text))
			if text == "__HIVE_DEFAULT_PARTITION__" {
				value = nil
			}
			if !yield(unescape(key), value) {
				return
			}
		}
	}
}

// unescape leaves a percent sign that starts no escape as it is.
func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

// addFolderValue knows only the spellings that programs give to folders. Some
// write NULL for a null, which it is among numbers or dates.
func (s *Shape) addFolderValue(value string) {
	if value == "NULL" {
		return
	}
	var one Shape
	one.addText(value, dateFormat{}, true)
	if one.Spellings != 0 || one.has(sawNullWord|sawDecimalComma) || strings.Contains(value, ",") {
		one.Traits = sawText
	}
	s.Traits |= one.Traits
}
