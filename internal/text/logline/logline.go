// Package logline is the form of a line in Dewar's own logs: the time, the level, the
// message and its fields, with tabs between them.
package logline

import "go.uber.org/zap/zapcore"

// TimePattern is a regular expression for the start of a line.
const TimePattern = `\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}(?:Z|[-+]\d{4})\t`

// Encoder returns an encoder of such lines.
func Encoder() zapcore.Encoder {
	return zapcore.NewConsoleEncoder(zapcore.EncoderConfig{
		TimeKey:        "time",
		LevelKey:       "level",
		MessageKey:     "message",
		EncodeTime:     zapcore.ISO8601TimeEncoder,
		EncodeLevel:    zapcore.CapitalLevelEncoder,
		EncodeDuration: zapcore.StringDurationEncoder,
	})
}
