package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/executor/internal/sandbox"
)

// account is who a process runs as.
type account struct {
	*sandbox.User
	// switchUser is set if that is not the executor's own user.
	switchUser bool
}

func ownAccount() account { return account{User: sandbox.CurrentUser()} }

// credential returns nil if there is nothing to change.
func (a account) credential() *syscall.Credential {
	if !a.switchUser {
		return nil
	}
	c := &syscall.Credential{Uid: uint32(a.UID), Gid: uint32(a.GID)}
	for _, group := range a.Groups {
		c.Groups = append(c.Groups, uint32(group))
	}
	return c
}

// taskAccount chooses the user of a job's processes.
func (e *executor) taskAccount(ctx context.Context, j *job) (account, error) {
	if e.env.Docker && errors.Is(unix.Access(e.env.Sandbox, unix.W_OK|unix.X_OK), fs.ErrPermission) {
		return account{}, fmt.Errorf("the container runs as uid %d, which may not write in the sandbox: "+
			"launch the task as the agent's user with that uid, or give Docker the parameter user=root", os.Geteuid())
	}
	named := cmp.Or(e.cfg.ExecuteAsUser, j.command.GetUser())
	if e.inPlace != nil {
		named = e.inPlace.Isolation.User // without one, the agent has chosen the executor's
	}
	switch {
	case e.cfg.ExecuteAsUser == "" && e.cfg.NoSetuid:
		return ownAccount(), nil
	case j.aurora != nil && j.aurora.Container.Docker:
		return e.auroraDockerAccount(ctx, j)
	case named != "":
		return e.lookupAccount(ctx, j, named)
	case j.aurora == nil || j.aurora.Role == "":
		return ownAccount(), nil // Mesos has already switched to the framework's user
	case os.Geteuid() == 0:
		return e.lookupAccount(ctx, j, j.aurora.Role)
	}
	own := ownAccount()
	if own.Name != j.aurora.Role {
		e.log.Warn("the executor is not root, so the job runs as its user and not as the role's",
			zap.String("user", own.Name), zap.String("role", j.aurora.Role))
	}
	return own, nil
}

// auroraDockerAccount ignores the job's role, as Thermos does: the image has its own users.
func (e *executor) auroraDockerAccount(ctx context.Context, j *job) (account, error) {
	if e.cfg.ExecuteAsUser == "" || os.Geteuid() != 0 {
		return ownAccount(), nil
	}
	user, err := e.lookupAccount(ctx, j, e.cfg.ExecuteAsUser)
	if err != nil {
		return account{}, fmt.Errorf("%w (a Docker job's image must have the user that --execute-as-user names, or a USER of its own)", err)
	}
	return user, nil
}

// checkAccount chooses the user of Aurora's shell checks. As in Thermos that is
// the role's even when the task's is not: a check must not be a way to root.
func (e *executor) checkAccount(ctx context.Context, j *job, task account) (account, error) {
	switch {
	case e.cfg.NoSetuidHealthChecks || os.Geteuid() != 0:
		return ownAccount(), nil
	case task.switchUser || j.aurora.Role == "":
		return task, nil
	}
	user, err := e.lookupAccount(ctx, j, cmp.Or(e.cfg.ExecuteAsUser, j.aurora.Role))
	if err != nil {
		return account{}, fmt.Errorf("the health check's user: %w (--nosetuid-health-checks keeps the executor's)", err)
	}
	return user, nil
}

func (e *executor) lookupAccount(ctx context.Context, j *job, name string) (account, error) {
	user, err := sandbox.LookupUser(ctx, name, e.toolRunner(j))
	if err != nil {
		return account{}, err
	}
	switchUser := user.UID != os.Geteuid()
	if switchUser && os.Geteuid() != 0 {
		return account{}, fmt.Errorf("only root can run a task as %q, and the executor runs as %q", name, ownAccount().Name)
	}
	return account{User: user, switchUser: switchUser}, nil
}
