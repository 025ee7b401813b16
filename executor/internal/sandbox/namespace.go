package sandbox

import (
	"errors"
	"runtime"
	"sync"
)

// namespace is a thread with a mount namespace of its own. The rest of the
// executor, and so the disk monitor, never sees its mounts.
type namespace struct {
	calls  chan func()
	closed chan struct{}
	close  func()
}

// newNamespace runs setUp on a thread that no other goroutine will ever use.
func newNamespace(setUp func() error) (*namespace, error) {
	n := &namespace{calls: make(chan func()), closed: make(chan struct{})}
	n.close = sync.OnceFunc(func() { close(n.closed) })
	ready := make(chan error)
	go onDedicatedThread(func() {
		err := setUp()
		ready <- err
		for err == nil {
			select {
			case call := <-n.calls:
				call()
			case <-n.closed:
				return
			}
		}
	})
	if err := <-ready; err != nil {
		return nil, err
	}
	return n, nil
}

// onDedicatedThread runs f on a thread that ends with it. The main thread will not
// do: it never ends, and /proc/self describes it.
func onDedicatedThread(f func()) {
	runtime.LockOSThread()
	if !onMainThread() {
		f()
		return
	}
	defer runtime.UnlockOSThread()
	moved := make(chan struct{})
	go onDedicatedThread(func() {
		close(moved)
		f()
	})
	<-moved
}

func (n *namespace) do(f func()) error {
	done := make(chan struct{})
	select {
	case n.calls <- func() { defer close(done); f() }:
		<-done
		return nil
	case <-n.closed:
		return errors.New("the sandbox is closed")
	}
}
