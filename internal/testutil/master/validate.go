package master

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler"
)

// The least that a group's executor may have, in thousandths.
const (
	minCPUs = 10
	minMem  = 32_000
)

// This file follows Mesos's master/validation.cpp.

func checkCall(call *scheduler.Call, principal string) error {
	missing := map[scheduler.Call_Type]bool{
		scheduler.Call_SUBSCRIBE:   call.Subscribe.GetFrameworkInfo() == nil,
		scheduler.Call_ACCEPT:      call.Accept == nil,
		scheduler.Call_DECLINE:     call.Decline == nil,
		scheduler.Call_KILL:        call.Kill == nil,
		scheduler.Call_ACKNOWLEDGE: call.Acknowledge == nil,
		scheduler.Call_RECONCILE:   call.Reconcile == nil,
	}
	switch info := call.Subscribe.GetFrameworkInfo(); {
	case missing[call.Type]:
		return fmt.Errorf("Expecting '%s' to be present", strings.ToLower(call.Type.String()))
	case call.Type == scheduler.Call_SUBSCRIBE:
		if info.GetID().GetValue() != call.FrameworkID.GetValue() {
			return errors.New("'framework_id' differs from 'subscribe.framework_info.id'")
		}
		if principal != "" && info.Principal != nil && principal != *info.Principal {
			return fmt.Errorf("Authenticated principal '%s' does not match principal '%s' set in `FrameworkInfo`", principal, *info.Principal)
		}
	case call.FrameworkID == nil:
		return errors.New("Expecting 'framework_id' to be present")
	case call.Type == scheduler.Call_ACKNOWLEDGE && len(call.Acknowledge.UUID) != 16:
		return errors.New("Not a valid UUID")
	}
	return nil
}

func checkFramework(info *mesos.FrameworkInfo, suppressed []string) error {
	multi, roles := capable(info, mesos.FrameworkInfo_Capability_MULTI_ROLE), rolesOf(info)
	switch {
	case multi && info.Role != nil:
		return errors.New("'FrameworkInfo.role' must not be set when the framework is MULTI_ROLE capable")
	case !multi && len(info.Roles) > 0:
		return errors.New("'FrameworkInfo.roles' must not be set when the framework is not MULTI_ROLE capable")
	case len(slices.Compact(slices.Sorted(slices.Values(roles)))) < len(roles):
		return errors.New("'FrameworkInfo.roles' contains duplicate items")
	case slices.ContainsFunc(suppressed, func(role string) bool { return !slices.Contains(roles, role) }):
		return fmt.Errorf("Suppressed roles %v are not contained in the set of roles", suppressed)
	}
	for _, role := range roles {
		for part := range strings.SplitSeq(role, "/") {
			if role != "*" && (slices.Contains([]string{"", ".", "..", "*"}, part) || part[0] == '-' || strings.ContainsAny(part, "\t\n\v\f\r \x7f")) {
				return fmt.Errorf("'FrameworkInfo.roles' contains invalid role: '%s'", role)
			}
		}
	}
	return nil
}

func checkID(what, id string) error {
	if id == "" || id == "." || id == ".." || len(id) > 255 ||
		strings.ContainsFunc(id, func(r rune) bool { return r < ' ' || r == 0x7f || r == '/' || r == '\\' }) {
		return fmt.Errorf("%s ID '%s' is invalid", what, id)
	}
	return nil
}

// checkResources lets a resource lack its allocation, which the master fills in.
func checkResources(list []mesos.Resource, role string) error {
	for _, r := range list {
		scalar := r.GetType() == mesos.SCALAR
		switch {
		case r.Name == "":
			return errors.New("Empty resource name")
		case scalar != (r.Scalar != nil) || scalar == (r.Ranges != nil) || r.GetScalar().GetValue() < 0:
			return fmt.Errorf("Invalid resource '%s'", r.Name)
		case r.AllocationInfo != nil && r.AllocationInfo.GetRole() != role:
			return fmt.Errorf("The resource '%s' is allocated to '%s', and the offer to '%s'", r.Name, r.AllocationInfo.GetRole(), role)
		case len(r.Reservations) > 0 && (r.Reservations[0].Type == nil || r.Reservations[0].GetRole() == "" || r.Reservations[0].GetRole() == "*"):
			return errors.New("Invalid reservation: it needs a type, and a role other than '*'")
		case len(r.Reservations) == 1 && r.Role != nil && *r.Role != r.Reservations[0].GetRole():
			return errors.New("Invalid resource format: 'Resource.role' does not match the role in 'Resource.reservations'")
		}
	}
	if poolOf(list).sum("gpus")%1000 != 0 {
		return errors.New("The 'gpus' resource must be an unsigned integer")
	}
	return nil
}

// checkLaunch returns what the tasks and their executor take from the offer.
func checkLaunch(o *offer, l launch) (pool, error) {
	if err := checkExecutor(o, l); err != nil {
		return nil, err
	}
	total := poolOf(l.executor.Resources)
	for _, info := range l.tasks {
		if err := checkTask(o, info, l); err != nil {
			return nil, err
		}
		total.add(poolOf(info.Resources))
	}
	if !o.pool.contains(total) {
		return nil, fmt.Errorf("Total resources %v required by task and its executor is more than available %v", total, o.pool)
	}
	return total, nil
}

func checkTask(o *offer, info mesos.TaskInfo, l launch) error {
	switch {
	case o.to.task(info.TaskID) != nil:
		return fmt.Errorf("Task has duplicate ID: %s", info.TaskID.Value)
	case info.AgentID != o.node.id:
		return fmt.Errorf("Task uses invalid agent %s while agent %s is expected", info.AgentID.Value, o.node.id.Value)
	case info.KillPolicy.GetGracePeriod().GetNanoseconds() < 0:
		return errors.New("Task's 'kill_policy.grace_period' must be non-negative")
	case len(info.Resources) == 0:
		return errors.New("Task uses no resources")
	case !l.group && info.Command != nil:
		return errors.New("Task should have at least one (but not both) of CommandInfo or ExecutorInfo present")
	case l.group && info.Executor != nil && !info.Executor.Equal(l.executor):
		return fmt.Errorf("The `ExecutorInfo` of task '%s' is different from executor '%s'", info.TaskID.Value, l.executor.ExecutorID.Value)
	}
	return cmp.Or(checkID("Task", info.TaskID.Value), checkResources(info.Resources, o.role))
}

func checkExecutor(o *offer, l launch) error {
	e := l.executor
	if e == nil {
		return errors.New("This master has no command executor: 'TaskInfo.executor' must be set")
	}
	own := poolOf(e.Resources)
	switch {
	case e.Type != mesos.ExecutorInfo_CUSTOM:
		return errors.New("'ExecutorInfo.type' must be 'CUSTOM'")
	case e.Command == nil:
		return errors.New("'ExecutorInfo.command' must be set for 'CUSTOM' executor")
	case l.group && e.FrameworkID == nil: // it is filled in only for LAUNCH
		return errors.New("'ExecutorInfo.framework_id' must be set")
	case e.FrameworkID != nil && e.FrameworkID.Value != o.to.id():
		return fmt.Errorf("ExecutorInfo has an invalid FrameworkID (Actual: %s vs Expected: %s)", e.FrameworkID.Value, o.to.id())
	case l.group && own.sum("cpus") < minCPUs:
		return fmt.Errorf("Executor '%s' uses less CPUs than the minimum required (0.01)", e.ExecutorID.Value)
	case l.group && own.sum("mem") < minMem:
		return fmt.Errorf("Executor '%s' uses less memory than the minimum required (32MB)", e.ExecutorID.Value)
	case l.group && own.sum("disk") == 0:
		return fmt.Errorf("Executor '%s' uses no disk", e.ExecutorID.Value)
	}
	return cmp.Or(checkID("Executor", e.ExecutorID.Value), checkResources(e.Resources, o.role))
}
