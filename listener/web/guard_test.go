package web_test

import (
	"errors"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/sluice/sluice/listener/web"
)

func TestWithoutATokenOnlyLoopbackNamesAreServed(t *testing.T) {
	t.Parallel()
	s := startSite(t, web.Options{})
	for host, want := range map[string]int{
		"localhost:4040": 200, "LOCALHOST": 200, "127.0.0.1:9": 200, "[::1]:4040": 200,
		"example.com": 403, "localhost.example.com:4040": 403, "127.0.0.1.example.com": 403, "192.0.2.1": 403,
	} {
		for _, path := range []string{"", "api/jobs", "assets/app.js"} {
			if r := s.request(http.MethodGet, path, "Host", host); r.code != want {
				t.Errorf("/%s for host %s: got %d, want %d", path, host, r.code, want)
			}
		}
	}
}

func TestPagesAreReadOnlyAndUnderAPolicy(t *testing.T) {
	t.Parallel()
	s := startSite(t, web.Options{})
	for _, path := range []string{"", "api/jobs", "api/jobs/1"} {
		if r := s.request(http.MethodPost, path); r.code != http.StatusMethodNotAllowed {
			t.Errorf("POST /%s: got %d", path, r.code)
		}
		if policy := s.request(http.MethodGet, path).header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("/%s has the policy %q", path, policy)
		}
	}
}

func TestATokenAdmitsByHeaderOrByCookie(t *testing.T) {
	t.Parallel()
	s := startSite(t, web.Options{Token: "open sesame"})
	login := s.request(http.MethodGet, "?token=open+sesame")
	cookie, _, _ := strings.Cut(login.header.Get("Set-Cookie"), ";")
	if login.code != http.StatusSeeOther || strings.Contains(cookie, "sesame") || !strings.Contains(login.header.Get("Set-Cookie"), "HttpOnly") {
		t.Fatalf("logging in gave %+v", login)
	}
	for _, c := range []struct {
		path    string
		headers []string
		want    int
	}{
		{"api/jobs", []string{"Cookie", cookie, "Host", "sluice.example.com"}, 200},
		{"api/jobs", []string{"Authorization", "Bearer open sesame"}, 200},
		{"api/jobs", []string{"Authorization", "Bearer open"}, 401},
		{"api/jobs", []string{"Cookie", cookie + "0"}, 401},
		{"api/jobs", nil, 401},
		{"?token=", nil, 401},
	} {
		if r := s.request(http.MethodGet, c.path, c.headers...); r.code != c.want {
			t.Errorf("%+v: got %d", c, r.code)
		}
	}
}

// exposed is a listener on loopback that claims a public address.
type exposed struct{ net.Listener }

func (exposed) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4zero, Port: 4040} }

func TestServingANetworkNeedsAToken(t *testing.T) {
	t.Parallel()
	ln, err := web.Listen("127.0.0.1:0", "")
	if err != nil {
		t.Fatal(err)
	}
	if err := web.Serve(t.Context(), nil, exposed{ln}, web.Options{}); !errors.Is(err, web.ErrNeedsToken) {
		t.Errorf("got %v", err)
	}
}
