package main

import (
	"io"
	"os"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/dewar/dewar/internal/async"
	"github.com/dewar/dewar/internal/text/logline"
)

// newLog returns the log of a server. One that is stuck must not hold up the server, so
// lines are dropped meanwhile. There is nowhere to say so but the same file.
func newLog() *zap.Logger {
	out := zapcore.AddSync(&async.TimeoutWriter{To: os.Stderr, Timeout: time.Second})
	return zap.New(zapcore.NewCore(logline.Encoder(), out, zapcore.InfoLevel), zap.ErrorOutput(zapcore.AddSync(io.Discard)))
}
