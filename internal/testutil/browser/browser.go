// Package browser runs a real Chromium for tests.
package browser

import (
	"context"
	"os"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/dewar/dewar/internal/testutil/testenv"
)

// Start returns the context of a headless browser, which lasts as long as the test.
func Start(t testing.TB) context.Context {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testenv.Program(t, "chromium")), chromedp.WSURLReadTimeout(testenv.Timeout), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-sync", true))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	ctx, quit := chromedp.NewContext(allocator)
	t.Cleanup(quit)
	testenv.Must(t, chromedp.Do(ctx))
	return ctx
}

// Until waits for a JavaScript expression to hold in a page.
func Until(page context.Context, t testing.TB, condition string) {
	t.Helper()
	testenv.Until(t, condition, func() bool {
		holds, err := chromedp.Run(page, chromedp.Evaluate[bool]("Boolean("+condition+")"))
		return err == nil && holds // between two pages there is an error
	})
}
