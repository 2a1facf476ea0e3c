package read

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/remote"
)

// commitPatience is how long a listing waits for a commit that is changing its folder.
const commitPatience = 20 * time.Second

// objects adds what a location in a bucket names: an object, a folder or a glob.
func (l *lister) objects(at remote.Location) error {
	switch {
	case at.Scheme == remote.Subject:
		return dag.Fatalf("%s: a subject keeps no messages to read; name the stream that stores it, with stream://NAME and `subject`", at)
	case !at.InBucket():
		return dag.Fatalf("%s: reading from %s:// is not supported; give a local path, s3://, object:// or stream://", at, at.Scheme)
	}
	bucket, err := l.remote.Bucket(l.ctx, at)
	if err != nil {
		return err
	}
	found, err := matching(l.ctx, bucket, at, commitPatience)
	if len(found) > maxFiles {
		return dag.Fatalf("%s: a step reads at most %d files; narrow the path", at, maxFiles)
	}
	for i, o := range found {
		name := at.At(o.Key).String()
		l.files = append(l.files, File{Path: name, Target: name, Stamp: Stamp{Size: o.Size}, Object: &found[i]})
	}
	return err
}

// matching never gives the parts of a folder while a commit changes it, as they
// may be old and new ones together.
func matching(ctx context.Context, bucket remote.Bucket, at remote.Location, patience time.Duration) ([]remote.Object, error) {
	if at.Key != "" && !strings.HasSuffix(at.Key, "/") {
		if o, err := bucket.Stat(ctx, at.Key); err != nil {
			return nil, err
		} else if o != nil {
			return []remote.Object{*o}, nil
		}
	}
	prefix, matches := selector(at.Key)
	deadline := time.Now().Add(patience)
	for wait := 50 * time.Millisecond; ; wait = min(2*wait, time.Second) {
		all, err := bucket.List(ctx, prefix)
		if err != nil {
			return nil, err
		}
		found := slices.DeleteFunc(slices.Clone(all), func(o remote.Object) bool { return !matches(o.Key) })
		above, err := journalsAbove(ctx, bucket, prefix)
		if err != nil {
			return nil, err
		}
		folder, changing := unfinishedFolder(append(all, above...), found)
		switch {
		case !changing:
			return found, nil
		case time.Now().After(deadline):
			return nil, dag.Fatalf("%s is half written: a commit to it is under way or was interrupted; wait for it, or write to it again", at.At(folder))
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(wait):
		}
	}
}

// selector gives the prefix to list for a folder or a glob, and a test of keys.
func selector(key string) (prefix string, matches func(string) bool) {
	key = strings.TrimSuffix(key, "/")
	wild := strings.IndexAny(key, `*?[{`)
	if wild < 0 {
		folder := strings.TrimPrefix(key+"/", "/")
		return folder, func(name string) bool { return !hiddenFrom("", name[len(folder):]) }
	}
	base, _ := path.Split(key[:wild])
	pattern := key[len(base):]
	return key[:wild], func(name string) bool {
		name = name[len(base):]
		inside := doublestar.MatchUnvalidated(pattern, name) || doublestar.MatchUnvalidated(pattern+"/**", name) || strings.HasPrefix(name, pattern+"/")
		return inside && !hiddenFrom(pattern, name)
	}
}

// journalsAbove finds the journals of commits that reach into a prefix from outside:
// from its folder, and from those of which that is a partition.
func journalsAbove(ctx context.Context, bucket remote.Bucket, prefix string) (journals []remote.Object, err error) {
	for folder, _ := path.Split(prefix); ; folder, _ = path.Split(strings.TrimSuffix(folder, "/")) {
		if folder != prefix {
			// Credentials may be limited to the prefix.
			journal, err := bucket.Stat(ctx, folder+remote.Unfinished)
			if failure, ok := errors.AsType[*dag.Failure](err); err != nil && (!ok || failure.Kind != dag.Fatal) {
				return nil, err
			}
			if journal != nil {
				journals = append(journals, *journal)
			}
		}
		if !strings.Contains(path.Base(folder), "=") {
			return journals, nil
		}
	}
}

func unfinishedFolder(all, found []remote.Object) (string, bool) {
	for _, o := range all {
		folder, name := path.Split(o.Key)
		if name == remote.Unfinished && slices.ContainsFunc(found, func(f remote.Object) bool { return strings.HasPrefix(f.Key, folder) }) {
			return folder, true
		}
	}
	return "", false
}
