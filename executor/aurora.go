package executor

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"path"
	"strconv"

	"github.com/dewar/dewar/executor/internal/announce"
	"github.com/dewar/dewar/executor/internal/lifecycle"
	"github.com/dewar/dewar/internal/sys/dirfd"
	"github.com/dewar/dewar/internal/taskfile/aurora"
	"github.com/dewar/dewar/runner/task"
)

// taskFile is where Thermos leaves the bound task, in the Mesos sandbox. Dewar
// never reads it, but jobs and operators' scripts do.
const taskFile = "task.json"

func writeTaskFile(sandbox string, bound *task.Task) error {
	data, err := json.Marshal(bound)
	if err != nil {
		return err
	}
	dir, err := dirfd.Open(sandbox)
	if err != nil {
		return err
	}
	defer dir.Close()
	file, err := dir.Create(taskFile, os.O_WRONLY, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}

// announcement returns the job's place in a ServerSet, or nil.
func (e *executor) announcement(job *aurora.Job) (*announce.Config, error) {
	settings := e.cfg.Announcer
	if job.Announce == nil || settings.Ensemble == "" {
		return nil, nil
	}
	if job.Announce.ZKPath != "" && !settings.AllowCustomPath {
		return nil, errors.New("announce.zk_path needs an executor started with --announcer-allow-custom-serverset-path")
	}
	if job.Announce.ZKPath == "" && (job.Role == "" || job.Environment == "") {
		return nil, errors.New("a job is announced under its role and environment: give it both")
	}
	ensemble, err := announce.ParseEnsemble(settings.Ensemble)
	if err != nil {
		return nil, err
	}
	auth, err := announce.LoadAuth(settings.AuthFile)
	if err != nil {
		return nil, err
	}
	return &announce.Config{
		Ensemble:    ensemble,
		Auth:        auth,
		Path:        cmp.Or(job.Announce.ZKPath, path.Join("/", settings.Root, job.Role, job.Environment, job.Name)),
		Host:        cmp.Or(settings.Hostname, job.Host),
		Ports:       job.Ports,
		PrimaryPort: job.Announce.PrimaryPort,
		Shard:       job.Instance,
		Timeout:     job.Announce.Timeout,
		Log:         e.log,
	}, nil
}

// lifecycle returns how the job is asked over HTTP to stop, or nil.
func (e *executor) lifecycle(job *aurora.Job) *lifecycle.Config {
	if job.Lifecycle == nil {
		return nil
	}
	cfg := &lifecycle.Config{
		Port:             job.Lifecycle.Port,
		GracefulEndpoint: job.Lifecycle.GracefulShutdownEndpoint,
		GracefulWait:     job.Lifecycle.GracefulShutdownWait,
		ShutdownEndpoint: job.Lifecycle.ShutdownEndpoint,
		ShutdownWait:     job.Lifecycle.ShutdownWait,
		Log:              e.log,
	}
	if secs, err := strconv.ParseFloat(os.Getenv("AURORA_HTTP_SIGNALER_TIMEOUT_SECS"), 64); err == nil && secs > 0 {
		cfg.Timeout = seconds(secs)
	}
	return cfg
}
