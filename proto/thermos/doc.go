// Package thermos holds the Thrift records of a runner checkpoint. Package
// checkpoint frames and folds them.
package thermos

//go:generate thrift -out .. --gen go:skip_remote checkpoint.thrift
//go:generate rm -f GoUnusedProtection__.go checkpoint-consts.go
//go:generate gofmt -w checkpoint.go
