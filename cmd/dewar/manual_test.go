package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/dewar/dewar/internal/testutil/testenv"
)

const repository = "../.."

func TestEveryHelpHasAnExampleWithRealFlags(t *testing.T) {
	root := newRoot()
	for _, cmd := range append(root.Commands(), root) {
		if !strings.Contains(cmd.Example, cmd.CommandPath()+" ") && !strings.HasSuffix(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s --help has no example of it", cmd.CommandPath())
		}
		wantKnownFlags(t, cmd.CommandPath()+" --help", cmd.Example)
	}
}

func TestEveryVisibleFlagIsDocumented(t *testing.T) {
	var manual strings.Builder
	for _, page := range files(t, ".md") {
		if filepath.Base(filepath.Dir(page)) == "docs" {
			manual.WriteString(testenv.Read(t, page))
		}
	}
	documented := flagsIn(manual.String())
	for _, cmd := range newRoot().Commands() {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if !flag.Hidden && !slices.Contains(documented, flag.Name) {
				t.Errorf("docs/ says nothing of %s --%s", cmd.CommandPath(), flag.Name)
			}
		})
	}
}

func TestCommandLinesInPagesHaveRealFlags(t *testing.T) {
	for _, page := range files(t, ".md") {
		wantKnownFlags(t, page, testenv.Read(t, page))
	}
}

func TestEveryRelativeLinkResolves(t *testing.T) {
	link := regexp.MustCompile(`\]\(([^)\s]+)\)`)
	for _, page := range files(t, ".md") {
		for _, match := range link.FindAllStringSubmatch(prose(t, page), -1) {
			if strings.Contains(match[1], "://") {
				continue
			}
			name, anchor, _ := strings.Cut(match[1], "#")
			target := page
			if name != "" {
				target = filepath.Join(filepath.Dir(page), name)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" && !slices.Contains(anchors(prose(t, target)), anchor) {
				t.Errorf("%s: %s has no heading #%s", page, target, anchor)
			}
		}
	}
}

func TestArchitectureHasARowForEachPackage(t *testing.T) {
	page := testenv.Read(t, repository, "docs/architecture.md")
	_, tables, _ := strings.Cut(page, "\n## Packages\n")
	tables, _, _ = strings.Cut(tables, "\n## ")
	var rows, packages []string
	for _, match := range regexp.MustCompile("(?m)^\\| `([^`]+)` \\|").FindAllStringSubmatch(tables, -1) {
		rows = append(rows, match[1])
	}
	for _, source := range files(t, ".go") {
		dir, err := filepath.Rel(repository, filepath.Dir(source))
		testenv.Must(t, err)
		if !strings.HasPrefix(dir, "tools/") && !strings.Contains(dir, "testdata") && !slices.Contains(packages, dir) {
			packages = append(packages, dir)
		}
	}
	for _, dir := range packages {
		if !slices.Contains(rows, dir) {
			t.Errorf("docs/architecture.md has no row for %s", dir)
		}
	}
	for _, row := range rows {
		if !slices.Contains(packages, row) {
			t.Errorf("docs/architecture.md has a row for %s, which is no package", row)
		}
	}
}

func TestArchitectureNamesFilesThatExist(t *testing.T) {
	page := testenv.Read(t, repository, "docs/architecture.md")
	names := regexp.MustCompile("`([^` ]+\\.go)`").FindAllStringSubmatch(page, -1)
	if len(names) == 0 {
		t.Fatal("docs/architecture.md names no source file")
	}
	for _, name := range names {
		if _, err := os.Stat(filepath.Join(repository, name[1])); err != nil {
			t.Errorf("docs/architecture.md: %v", err)
		}
	}
}

// files returns the paths of the repository's own files that have an extension.
func files(t *testing.T, extension string) (paths []string) {
	t.Helper()
	testenv.Must(t, filepath.WalkDir(repository, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", ".cache", "dist", "node_modules"}, entry.Name()):
			return fs.SkipDir
		case filepath.Ext(path) == extension:
			paths = append(paths, path)
		}
		return nil
	}))
	if len(paths) == 0 {
		t.Fatalf("found no %s file", extension)
	}
	return paths
}

// prose returns a page without its fenced code.
func prose(t *testing.T, page string) string {
	t.Helper()
	return regexp.MustCompile("(?ms)^ *```.*?^ *```").ReplaceAllString(testenv.Read(t, page), "")
}

// anchors returns what GitHub calls each heading.
func anchors(text string) (names []string) {
	punctuation := regexp.MustCompile(`[^\pL\pN _-]`)
	seen := map[string]int{}
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(text, -1) {
		name := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-")
		if seen[name]++; seen[name] > 1 {
			name = fmt.Sprint(name, "-", seen[name]-1)
		}
		names = append(names, name)
	}
	return names
}

// flagsIn returns the names of the long flags in text, spelled with dashes.
func flagsIn(text string) (names []string) {
	for _, match := range regexp.MustCompile(`--([a-z][\w-]*)`).FindAllStringSubmatch(text, -1) {
		names = append(names, strings.ReplaceAll(match[1], "_", "-"))
	}
	return names
}

// wantKnownFlags checks each "dewar COMMAND ..." in text, up to the end of its
// line, its code span or its own arguments.
func wantKnownFlags(t *testing.T, where, text string) {
	t.Helper()
	for _, cmd := range newRoot().Commands() {
		cmd.InitDefaultHelpFlag()
		for _, line := range regexp.MustCompile(cmd.CommandPath()+" [^\n`|'\"]*").FindAllString(text, -1) {
			own, _, _ := strings.Cut(line, " -- ")
			for _, name := range flagsIn(own) {
				if cmd.Flags().Lookup(name) == nil {
					t.Errorf("%s: %q has the unknown flag --%s", where, line, name)
				}
			}
		}
	}
}
