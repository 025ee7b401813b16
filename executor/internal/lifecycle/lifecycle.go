// Package lifecycle asks a task over HTTP to stop, as Aurora does before it
// sends any signal.
package lifecycle

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/dewar/dewar/internal/sys/loopback"
)

// Config is Aurora's lifecycle.http, with its defaults filled in.
type Config struct {
	// Port is the task's port on localhost.
	Port int
	// GracefulEndpoint (/quitquitquit) is called first, followed by GracefulWait.
	GracefulEndpoint string
	GracefulWait     time.Duration
	// ShutdownEndpoint (/abortabortabort) is called next, followed by ShutdownWait.
	ShutdownEndpoint string
	ShutdownWait     time.Duration
	// Timeout is for each read of a reply, as in loopback.Thermos. Zero means a second.
	Timeout time.Duration
	// Log may be nil.
	Log *zap.Logger
}

// Run posts to each endpoint in turn. After a response of any status it waits
// for that endpoint's time; without a response it does not wait. The caller
// cancels ctx when the task ends, and Run then returns at once.
func Run(ctx context.Context, cfg Config) {
	cfg.postAndWait(ctx, cfg.GracefulEndpoint, cfg.GracefulWait)
	cfg.postAndWait(ctx, cfg.ShutdownEndpoint, cfg.ShutdownWait)
}

func (cfg Config) postAndWait(ctx context.Context, endpoint string, wait time.Duration) {
	if ctx.Err() != nil {
		return
	}
	log := cmp.Or(cfg.Log, zap.NewNop()).With(zap.String("endpoint", endpoint), zap.Int("port", cfg.Port))
	if err := cfg.post(ctx, endpoint); err != nil {
		log.Info("The task did not answer the request to stop", zap.Error(err))
		return
	}
	log.Info("Asked the task to stop", zap.Duration("wait", wait))
	select {
	case <-time.After(wait):
	case <-ctx.Done():
	}
}

func (cfg Config) post(ctx context.Context, endpoint string) error {
	url, err := loopback.NewURL("http", loopback.Localhost, cfg.Port, endpoint)
	if err != nil {
		return err
	}
	_, err = loopback.Thermos(ctx, http.MethodPost, url, cmp.Or(cfg.Timeout, time.Second))
	return err
}
