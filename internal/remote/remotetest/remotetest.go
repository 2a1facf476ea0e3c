// Package remotetest gives tests buckets and streams on real servers.
package remotetest

import (
	"cmp"
	"crypto/rand"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/bus"
)

// The credentials that the server behind SLUICE_TEST_S3 must accept.
const accessKey, secretKey = "sluice-test", "sluice-test-secret"

// S3 is a new bucket: on the server at the URL in SLUICE_TEST_S3, or else on one
// in this process. Either is reached through a proxy on loopback.
type S3 struct {
	// URL is s3://BUCKET.
	URL, Bucket string
	// Env holds the variables that lead a process there, and nowhere else.
	Env    []string
	Client minio.Core
	// Sent counts the bytes of all responses.
	Sent atomic.Int64
	// Intercept, if set, sees each request first, and reports whether it has answered.
	Intercept atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// NewS3 makes a bucket.
func NewS3(tb testing.TB) *S3 {
	tb.Helper()
	s := &S3{Bucket: "test-" + strings.ToLower(rand.Text())}
	backend := server(tb)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if intercept := s.Intercept.Load(); intercept == nil || !(*intercept)(w, r) {
			backend.ServeHTTP(counter{w, &s.Sent}, r)
		}
	}))
	tb.Cleanup(front.Close)
	s.URL, s.Env = "s3://"+s.Bucket, []string{
		"AWS_ENDPOINT_URL_S3=" + front.URL, "AWS_ACCESS_KEY_ID=" + accessKey, "AWS_SECRET_ACCESS_KEY=" + secretKey, "AWS_SESSION_TOKEN=",
		"AWS_REGION=us-east-1", "AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		"AWS_WEB_IDENTITY_TOKEN_FILE=", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI=", "AWS_CONTAINER_CREDENTIALS_FULL_URI=",
	}
	var err error
	s.Client.Client, err = minio.New(front.Listener.Addr().String(), &minio.Options{Creds: credentials.NewStaticV4(accessKey, secretKey, ""), Region: "us-east-1"})
	must(tb, err)
	must(tb, s.Client.MakeBucket(tb.Context(), s.Bucket, minio.MakeBucketOptions{}))
	return s
}

func server(tb testing.TB) http.Handler {
	tb.Helper()
	if address := os.Getenv("SLUICE_TEST_S3"); address != "" {
		target, err := url.Parse(address)
		must(tb, err)
		return httputil.NewSingleHostReverseProxy(target)
	}
	fake := gofakes3.New(s3mem.New()).Server()
	// The fake checks no signature, and takes an empty delimiter for a real one.
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.Header.Get("Authorization"), "Credential="+accessKey+"/") {
			Refuse(w, http.StatusForbidden, "InvalidAccessKeyId")
			return
		}
		if query := r.URL.Query(); query.Get("delimiter") == "" {
			query.Del("delimiter")
			r.URL.RawQuery = query.Encode()
		}
		fake.ServeHTTP(w, r)
	})
}

// Refuse answers with an S3 error.
func Refuse(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	_, _ = w.Write([]byte("<Error><Code>" + code + "</Code><Message>refused</Message></Error>")) // the client notices
}

type counter struct {
	http.ResponseWriter
	sent *atomic.Int64
}

func (c counter) Write(p []byte) (int, error) {
	c.sent.Add(int64(len(p)))
	return c.ResponseWriter.Write(p)
}

// Use points this process at the bucket's server until the test ends.
func (s *S3) Use(tb testing.TB) *S3 {
	tb.Helper()
	for _, variable := range s.Env {
		name, value, _ := strings.Cut(variable, "=")
		tb.Setenv(name, value)
	}
	return s
}

// Uploads counts the unfinished multipart uploads.
func (s *S3) Uploads(tb testing.TB) int {
	tb.Helper()
	page, err := s.Client.ListMultipartUploads(tb.Context(), s.Bucket, "", "", "", "", 1000)
	if minio.ToErrorResponse(err).Code != minio.NoSuchUpload {
		must(tb, err)
	}
	return len(page.Uploads)
}

// NewObjectStore makes a bucket in memory, and gives its URL.
func NewObjectStore(tb testing.TB, b *bus.Bus, config jetstream.ObjectStoreConfig) (string, jetstream.ObjectStore) {
	tb.Helper()
	config.Bucket, config.Storage = cmp.Or(config.Bucket, rand.Text()), jetstream.MemoryStorage
	store, err := b.JS.CreateObjectStore(tb.Context(), config)
	must(tb, err)
	return "object://" + config.Bucket, store
}

// NewStream makes a stream in memory. Its subjects default to those below its
// name in lower case.
func NewStream(tb testing.TB, b *bus.Bus, config jetstream.StreamConfig) jetstream.Stream {
	tb.Helper()
	if config.Storage = jetstream.MemoryStorage; config.Subjects == nil && config.Mirror == nil {
		config.Subjects = []string{strings.ToLower(config.Name) + ".>"}
	}
	stream, err := b.JS.CreateStream(tb.Context(), config)
	must(tb, err)
	return stream
}

// Publish stores messages on a subject.
func Publish(tb testing.TB, b *bus.Bus, subject string, payloads ...string) {
	tb.Helper()
	for i, payload := range payloads {
		if i%1000 == 999 || i == len(payloads)-1 {
			_, err := b.JS.Publish(tb.Context(), subject, []byte(payload))
			must(tb, err)
		} else {
			must(tb, b.Conn.Publish(subject, []byte(payload)))
		}
	}
}
