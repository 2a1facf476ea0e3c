//go:build browser

package web_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/listener/internal/eventtest"
	"github.com/sluice/sluice/listener/web"
)

// browser is a tab of headless Chromium. The test fails if a page throws, or
// breaks its security policy.
type browser struct {
	tb  testing.TB
	ctx context.Context
}

func startBrowser(tb testing.TB) *browser {
	tb.Helper()
	options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]),
		chromedp.WindowSize(1360, 1000), chromedp.DisableGPU, chromedp.WSURLReadTimeout(time.Minute),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	messages, heard := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(heard)
		for m, err := range messages {
			if err == nil && m.Source != "network" {
				tb.Errorf("the console says: %s", m)
			}
		}
	}()
	tb.Cleanup(func() {
		closeTab()
		stop()
		<-heard
	})
	return &browser{tb: tb, ctx: ctx}
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.tb.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, time.Minute)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.tb.Fatal(err)
	}
}

func evaluate[T any](b *browser, script string) T {
	b.tb.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](script))
	if err != nil {
		b.tb.Fatalf("%s: %v", script, err)
	}
	return value
}

func (b *browser) open(url string) {
	b.tb.Helper()
	b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(url))
}

func (b *browser) click(selector string) {
	b.tb.Helper()
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

// await waits until a script is true.
func (b *browser) await(format string, args ...any) {
	b.tb.Helper()
	script := fmt.Sprintf(format, args...)
	eventtest.Await(b.tb, script, func() bool { return evaluate[bool](b, "Boolean("+script+")") })
}

// see waits until the first element that a selector finds has some text.
func (b *browser) see(selector, text string) {
	b.tb.Helper()
	b.await("document.querySelector(%q)?.textContent.includes(%s)", selector, strconv.QuoteToASCII(text))
}

func (b *browser) count(selector string, n int) {
	b.tb.Helper()
	b.await("document.querySelectorAll(%q).length === %d", selector, n)
}

func TestBrowserFindsAJobAndItsSlowestTask(t *testing.T) {
	s, b := startSite(t, web.Options{Token: "sesame"}), startBrowser(t)
	j := s.begin(1, "sessions")
	j.run(1, 100, skewed)
	j.run(2, 4, evenly(time.Second), 1)
	j.status.Columns = []dag.Column{{Name: "n", Type: "BIGINT"}}
	j.end(dag.Succeeded, `{"n":9007199254740993}`+"\n")
	for id := range dag.JobID(60) {
		s.Status(dag.JobStatus{ID: id + 2, Name: "other", State: dag.Queued, Submitted: time.Now()}, "")
	}

	b.open(s.url + "?token=sesame")
	b.count("tbody tr", 50)
	b.await("!location.href.includes('sesame')")
	b.click(".pager a")
	b.count("tbody tr", 11)
	b.do(chromedp.SendKeys(chromedp.CSS("input"), "sess"))
	b.count("tbody tr", 1)
	b.await("document.activeElement.value === 'sess'")
	b.click("a.name")
	b.see(".result td", "9007199254740993")
	b.see(".canvas text", "100 KiB")
	b.click(`.choices a[href$="document"]`)
	b.see(".document", "name: sessions")

	b.click(`.node[href$="stages/1"]`)
	b.see(".alert", "partition 99, on w1, had 5 s, 100.0 times the median of 50 ms")
	b.click(".alert a")
	b.see(".tasks td", "99")
	b.click(`.tasks th[aria-sort] a`)
	b.await("document.querySelector('.tasks td').textContent === '0'")
}

func TestBrowserZoomsTheTimeline(t *testing.T) {
	s, b := startSite(t, web.Options{}), startBrowser(t)
	j := s.begin(1, "even")
	j.run(1, 20, evenly(time.Second))
	j.end(dag.Succeeded, "")
	b.open(s.url + "#/jobs/1")
	b.count(".bar", 20)
	area := evaluate[struct{ X, Y, Width float64 }](b, "document.querySelector('.grid').getBoundingClientRect().toJSON()")
	b.do(chromedp.MouseEvent("mousePressed", area.X+0.25*area.Width, area.Y+20, chromedp.ButtonLeft),
		chromedp.MouseEvent("mouseReleased", area.X+0.45*area.Width, area.Y+20, chromedp.ButtonLeft))
	b.count(".bar", 6)
	b.click(".card .aside a.button")
	b.count(".bar", 20)
	b.click(".bar")
	b.see("h1", "Stage 1")
}

func TestBrowserFollowsAJobWithoutReloading(t *testing.T) {
	s, b := startSite(t, web.Options{}), startBrowser(t)
	b.open(s.url + "#/jobs/1")
	b.see(".alert", "no such job")
	b.see("#bar .pill", "No scheduler")
	j := s.begin(1, "live")
	j.status.Waiting = "no worker has the label gpu=yes"
	j.publish()
	b.see(".alert", j.status.Waiting)

	j.status.Waiting = ""
	j.run(1, 2, evenly(time.Millisecond))
	s.Expire()
	j.run(2, 2, evenly(time.Millisecond), 1)
	j.end(dag.Succeeded, "")
	b.see(".title .pill", "succeeded")
	b.see(".alert", "Part of this history is gone")
	b.count(".node.succeeded", 2)
}

func TestBrowserShowsUsersTextAsText(t *testing.T) {
	s, b := startSite(t, web.Options{}), startBrowser(t)
	s.fail()
	s.Status(dag.JobStatus{ID: 2, State: dag.Succeeded, Columns: []dag.Column{{Name: markup}}}, fmt.Sprintf("{%q:%q}\n", markup, markup))
	s.lead(bus.Cluster{Workers: []bus.WorkerInfo{{Name: "w0", Host: markup, State: "ready", Slots: 1, Offers: []string{markup}}}})
	s.Post(bus.Event{Type: bus.WorkerRemoved, Worker: "w1", Reason: markup})
	for page, selectors := range map[string][]string{
		"#/?state=failed":           {"a.name", ".reason"},
		"#/jobs/1":                  {"h1", ".alert .cause", ".alert .log", ".node li", ".document"},
		"#/jobs/1/stages/1?log=1-1": {".crumbs", ".note pre", ".note .log"},
		"#/jobs/2":                  {".result th", ".result td"},
		"#/workers":                 {"tbody", ".tag", ".tall tbody"},
	} {
		b.open(s.url + page)
		for _, selector := range selectors {
			b.see(selector, markup)
		}
		b.count("main img", 0)
	}
}

func TestBrowserKeepsStagesApartAndEdgesClear(t *testing.T) {
	s, b := startSite(t, web.Options{}), startBrowser(t)
	status := dag.JobStatus{ID: 1, State: dag.Running, Submitted: time.Now()}
	edges := 0
	for i, parents := range [][]int{nil, {1}, {1}, {2}, nil, {4, 5, 1}, {6, 3, 1}, {2}} {
		info := dag.StageInfo{ID: i + 1, Steps: slices.Repeat([]string{"step"}, 1+i), Parents: parents, Tasks: 1}
		status.Stages, edges = append(status.Stages, dag.StageStatus{StageInfo: info, State: dag.Waiting}), edges+len(parents)
	}
	s.Status(status, "")
	b.open(s.url + "#/jobs/1")
	b.count(".node", 8)
	b.count(".arrow", edges)
	if n := evaluate[int](b, `{
		const boxes = [...document.querySelectorAll('.node')].map((n) => ({x: n.offsetLeft, y: n.offsetTop, w: n.offsetWidth, h: n.offsetHeight}));
		const points = [...document.querySelectorAll('.edge')].flatMap((e) => Array.from({length: 50}, (_, i) => e.getPointAtLength(e.getTotalLength() * i / 50)));
		const corners = boxes.map((box) => ({x: box.x + box.w / 2, y: box.y}));
		[...points, ...corners].filter((p) => boxes.some((box) => p.x > box.x + 1 && p.x < box.x + box.w - 1 && p.y > box.y && p.y < box.y + box.h)).length;
	}`); n != 0 {
		t.Errorf("%d points of edges or stages lie within a stage", n)
	}
}

func TestBrowserSwitchesTheme(t *testing.T) {
	s, b := startSite(t, web.Options{}), startBrowser(t)
	const background = "getComputedStyle(document.documentElement).backgroundColor"
	b.open(s.url)
	b.see(".empty", "No jobs yet")
	before := evaluate[string](b, background)
	b.click("#bar button")
	b.open(s.url)
	b.await("%s !== %q", background, before)
}

// BenchmarkBrowserOpensLargeStage measures the time until a stage of 100,000 tasks
// is drawn, by a server that has not seen it before.
func BenchmarkBrowserOpensLargeStage(b *testing.B) {
	s, tab := startSite(b, web.Options{}), startBrowser(b)
	s.large()
	tab.open(s.url)
	for b.Loop() {
		tab.open(serve(b, s.Bus, web.Options{}) + "#/jobs/1/stages/1")
		tab.see(".pager", "of 100,000")
	}
}
