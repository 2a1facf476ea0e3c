package remote

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/sluice/sluice/dag"
)

const (
	// noteKey is the metadata that holds Object.Note.
	noteKey = "Sluice-Write"
	// maxCopy is the most that S3 copies in one request.
	maxCopy = 5 << 30
)

type s3Bucket struct {
	minio.Core
	at        Location
	anonymous bool
}

func openS3(at Location) (Bucket, error) {
	if err := s3utils.CheckValidBucketName(at.Name); err != nil {
		return nil, dag.Fatalf("s3://: %v; give s3://BUCKET/KEY, with endpoint and credentials in the worker's AWS settings", err)
	}
	client, anonymous, err := s3Client()
	if err != nil {
		return nil, dag.Fatalf("%s: %v", at, err)
	}
	return &s3Bucket{minio.Core{Client: client}, at, anonymous}, nil
}

func s3Object(info minio.ObjectInfo) Object {
	return Object{Key: info.Key, Size: info.Size, Version: info.ETag, Modified: info.LastModified, Note: info.UserMetadata[noteKey]}
}

func (b *s3Bucket) List(ctx context.Context, prefix string) (objects []Object, err error) {
	for info := range b.ListObjectsIter(ctx, b.at.Name, minio.ListObjectsOptions{Prefix: prefix, Recursive: true}) {
		switch {
		case info.Err != nil:
			return nil, b.failure(prefix, info.Err)
		case len(objects) == maxListed:
			return nil, dag.Fatalf("%s holds more than %d objects; narrow the path", b.at.At(prefix), maxListed)
		case !strings.HasSuffix(info.Key, "/"): // which stands for a folder
			objects = append(objects, s3Object(info))
		}
	}
	slices.SortFunc(objects, func(a, b Object) int { return strings.Compare(a.Key, b.Key) })
	// The library ends a cancelled listing in silence.
	return objects, context.Cause(ctx)
}

func (b *s3Bucket) Stat(ctx context.Context, key string) (*Object, error) {
	info, err := b.StatObject(ctx, b.at.Name, key, minio.StatObjectOptions{})
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		return nil, nil
	}
	if err != nil {
		return nil, b.failure(key, err)
	}
	return new(s3Object(info)), nil
}

// Get goes on where a broken response ended.
func (b *s3Bucket) Get(ctx context.Context, o Object, from, to int64, w io.Writer) error {
	for try := 1; from < to; try++ {
		body, err := b.open(ctx, o, from, to)
		if err != nil {
			return err
		}
		n, err := io.CopyN(w, body, to-from)
		_ = body.Close() // it was only read
		if from += n; err != nil && (try == s3Tries || ctx.Err() != nil || isLocal(err)) {
			return b.failure(o.Key, err)
		}
	}
	return nil
}

func (b *s3Bucket) open(ctx context.Context, o Object, from, to int64) (io.ReadCloser, error) {
	var options minio.GetObjectOptions
	if err := options.SetRange(from, to-1); err != nil {
		return nil, err
	}
	body, info, _, err := b.GetObject(ctx, b.at.Name, o.Key, options)
	switch refusal := minio.ToErrorResponse(err); {
	case refusal.Code == minio.NoSuchKey, refusal.StatusCode == http.StatusRequestedRangeNotSatisfiable:
		return nil, changed(b.at.At(o.Key))
	case err != nil:
		return nil, b.failure(o.Key, err)
	case info.ETag != o.Version:
		return nil, errors.Join(changed(b.at.At(o.Key)), body.Close())
	case info.Size != to-from:
		return nil, errors.Join(dag.Fatalf("%s: asked for %d bytes, the server sends %d", b.at.At(o.Key), to-from, info.Size), body.Close())
	}
	return body, nil
}

// Put uploads in parts above the library's 16 MiB.
func (b *s3Bucket) Put(ctx context.Context, key string, content io.ReaderAt, size int64) error {
	// A checksum guards the content as a signature would, and every server takes one.
	options := minio.PutObjectOptions{DisableContentSha256: true, SendContentMd5: true}
	_, err := b.Client.PutObject(ctx, b.at.Name, key, io.NewSectionReader(content, 0, size), size, options)
	return b.failure(key, err)
}

func (b *s3Bucket) Copy(ctx context.Context, o Object, key, note string) (err error) {
	from := minio.CopySrcOptions{Bucket: b.at.Name, Object: o.Key}
	to := minio.CopyDestOptions{Bucket: b.at.Name, Object: key}
	if note != "" {
		to.ReplaceMetadata, to.UserMetadata = true, map[string]string{noteKey: note}
	}
	if o.Size <= maxCopy {
		_, err = b.Client.CopyObject(ctx, to, from)
	} else if err = b.abort(ctx, key, true); err == nil {
		if _, err = b.ComposeObject(ctx, to, from); err != nil {
			_ = b.abort(context.WithoutCancel(ctx), key, true) // or else by the next attempt
		}
	}
	return b.failure(key, err)
}

func (b *s3Bucket) Remove(ctx context.Context, objects ...Object) error {
	if len(objects) == 0 {
		return nil
	}
	results, err := b.RemoveObjectsWithIter(ctx, b.at.Name, func(yield func(minio.ObjectInfo) bool) {
		for _, o := range objects {
			if !yield(minio.ObjectInfo{Key: o.Key}) {
				return
			}
		}
	}, minio.RemoveObjectsOptions{})
	if err != nil {
		return b.failure("", err)
	}
	for result := range results {
		if result.Err != nil && minio.ToErrorResponse(result.Err).Code != minio.NoSuchKey {
			return b.failure(result.ObjectName, result.Err)
		}
	}
	return context.Cause(ctx)
}

func (b *s3Bucket) Clear(ctx context.Context, prefix string) error {
	objects, err := b.List(ctx, prefix)
	if err != nil {
		return err
	}
	return cmp.Or(b.Remove(ctx, objects...), b.failure(prefix, b.abort(ctx, prefix, false)))
}

// abort ends the unfinished uploads below a prefix, or with exact those to just
// that key. Credentials that may not list uploads leave that to the bucket's rules.
func (b *s3Bucket) abort(ctx context.Context, prefix string, exact bool) error {
	for page := (minio.ListMultipartUploadsResult{IsTruncated: true}); page.IsTruncated; {
		var err error
		page, err = b.ListMultipartUploads(ctx, b.at.Name, prefix, page.NextKeyMarker, page.NextUploadIDMarker, "", 1000)
		if code := minio.ToErrorResponse(err).Code; code == minio.NoSuchUpload || code == minio.AccessDenied || code == minio.NotImplemented {
			return nil
		} else if err != nil {
			return err
		}
		for _, upload := range page.Uploads {
			if !strings.HasPrefix(upload.Key, prefix) || exact && upload.Key != prefix {
				continue
			}
			if err := b.AbortMultipartUpload(ctx, b.at.Name, upload.Key, upload.UploadID); err != nil && minio.ToErrorResponse(err).Code != minio.NoSuchUpload {
				return err
			}
		}
	}
	return nil
}

// isLocal reports whether an error is that of a file on this machine.
func isLocal(err error) bool {
	_, local := errors.AsType[*fs.PathError](err)
	return local
}

// failure keeps nil nil.
func (b *s3Bucket) failure(key string, err error) error {
	if err == nil || isLocal(err) {
		return err
	}
	at, host, refusal := b.at.At(key), b.EndpointURL().Host, minio.ToErrorResponse(err)
	status := refusal.StatusCode
	denied := status == http.StatusForbidden || status == http.StatusUnauthorized || refusal.Code == minio.AccessDenied
	switch request, unanswered := errors.AsType[*url.Error](err); {
	case unanswered:
		return failure(dag.Errored, "%s: cannot reach %s: %v", at, host, request.Err)
	case refusal.Code == minio.NoSuchBucket:
		return dag.Fatalf("%s: there is no bucket %q at %s", at, b.at.Name, host)
	case denied && b.anonymous:
		return dag.Fatalf("%s: %s refuses access, and the worker has no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, where it runs", at, host)
	case denied:
		return dag.Fatalf("%s: %s refuses the worker's credentials (%s): %v", at, host, refusal.Code, err)
	case status >= http.StatusMultipleChoices && status < http.StatusInternalServerError &&
		status != http.StatusTooManyRequests && status != http.StatusNotFound && refusal.Code != "RequestTimeout":
		return dag.Fatalf("%s: %s answers %s: %v", at, host, refusal.Code, err)
	}
	return failure(dag.Errored, "%s: %s: %v", at, host, err)
}
