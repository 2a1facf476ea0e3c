package web

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// policy lets a page use its own files and nothing else. Trusted Types make the
// browser refuse any attempt to turn text into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// guard admits those who have the token. Without one, it admits only requests
// addressed to loopback, since any web site can point its own name at 127.0.0.1.
func guard(token string, next http.Handler) http.Handler {
	pass := digest(token)
	// Browsers share cookies between ports, so each token has its own.
	cookie := &http.Cookie{Name: "sluice-" + digest(pass)[:4], Value: pass, HttpOnly: true, SameSite: http.SameSiteLaxMode}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", policy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cache-Control", "no-store")
		switch {
		case token == "" && !isLoopback(r.Host):
			http.Error(w, "Without a token, this server answers only to localhost.", http.StatusForbidden)
		case token != "" && r.URL.Path == "/" && same(digest(r.URL.Query().Get("token")), pass):
			http.SetCookie(w, cookie)
			header.Set("Location", "./") // relative, for the sake of proxies
			w.WriteHeader(http.StatusSeeOther)
		case token != "" && !presents(r, cookie):
			header.Set("WWW-Authenticate", "Bearer")
			http.Error(w, "This server needs its token. Open /?token=TOKEN, or send Authorization: Bearer TOKEN.", http.StatusUnauthorized)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func presents(r *http.Request, want *http.Cookie) bool {
	if token, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); ok {
		return same(digest(token), want.Value)
	}
	got, err := r.Cookie(want.Name)
	return err == nil && same(got.Value, want.Value)
}

func isLoopback(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	ip, err := netip.ParseAddr(name)
	return strings.EqualFold(name, "localhost") || err == nil && ip.IsLoopback()
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

func same(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }
