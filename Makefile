BIN := .venv/bin
SUITE := $(BIN)/pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder -m ''
SHARE ?= $(shell git rev-list --count HEAD)
PREVIOUS_TESTS := tests/bridge tests/policies/test_reference.py tests/benchmarks/test_others.py \
	tests/benchmarks/test_libero.py::test_a_later_episode_of_kitchen_scene4_equals_the_reference \
	tests/benchmarks/test_libero.py::test_other_flags_keep_their_meaning \
	tests/benchmarks/test_metaworld.py::test_groups_and_tasks_are_numbered_as_in_lerobot \
	tests/benchmarks/test_metaworld.py::test_the_table_and_the_experts_are_this_lerobots \
	tests/cli/test_commands.py::test_a_run_on_a_headless_machine_ends_with_a_table_and_a_video
# These go through the libraries that the tests above leave out, for the sake of their lower bounds.
LIBRARY_TESTS := tests/benchmarks/test_published.py tests/process \
	tests/policies/test_checkpoints.py::test_a_hub_checkpoint_keeps_its_commit_and_works_offline \
	tests/policies/test_remote.py::test_the_server_gets_openpis_libero_observation \
	tests/policies/test_remote.py::test_errors_name_the_cause_and_never_the_key \
	tests/policies/test_servers.py::test_a_restart_of_groots_server_stops_the_run_unless_the_user_vouches_for_it \
	'tests/policies/test_sb3.py::test_a_model_plays_as_in_its_own_loop_as_a_file_and_as_an_object[recurrent]' \
	tests/run/test_ray.py::test_a_python_policy_in_one_file_is_sent_to_the_nodes \
	tests/settings/test_flags.py::test_the_command_line_overrides_a_config_file \
	tests/studies/test_study.py::test_a_session_keeps_its_workers_and_its_weights_and_draws_a_curve \
	tests/tools/test_replay_and_exports.py::test_wandb_gets_the_scores_the_table_and_the_videos

# Tests start hundreds of processes, and each would compile its imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-previous test-extras test-all test-calvin test-simpler lint docs api-page bench

demo: .venv/.demo
	$(BIN)/quickroll eval --policy.type=expert --env.type=metaworld \
		--env.task=reach-v3,drawer-open-v3,pick-place-v3,peg-insert-side-v3 \
		--eval.n_episodes=10 --eval.n_videos=2 --output_dir=outputs/demo
	@echo "Watch:   outputs/demo/videos/pick-place-v3_0/eval_episode_0.mp4"

# The quick tests, and this commit's share of the others. tests/support/shares.py chooses them and orders the files.
test: lint .guests/.installed
	$(SUITE) --share=$(or $(SHARE),0) $(ARGS)

test-all: .venv/.dev .guests/.installed
	$(SUITE) $(ARGS)

# The tests that compare with stock LeRobot, and whole runs of the command, on the version before the newest.
# That environment has the lowest version of every direct dependency that pyproject.toml admits.
test-previous: .venv/.dev .venv-previous/.installed
	.venv-previous/bin/pytest --numprocesses=2 --dist=worksteal $(PREVIOUS_TESTS) $(LIBRARY_TESTS) $(ARGS)

test-extras: .venv/.dev
	scripts/try_extras

# CALVIN_PYTHON has calvin_env and calvin_agent. CALVIN_DATASET, if given, is a data set whose configuration the
# authors' loop then takes. ARGS="-m slow" repeats their search for the 1,000 chains.
test-calvin: .venv/.dev
	$(if $(CALVIN_PYTHON),,$(error Name the Python that has CALVIN: make test-calvin CALVIN_PYTHON=PATH/TO/bin/python))
	$(BIN)/pytest tests/benchmarks/test_calvin_installed.py $(ARGS)

# SIMPLER_PYTHON has SimplerEnv, installed from a clone, whose scripts and evaluator are the reference.
test-simpler: .venv/.dev
	$(if $(SIMPLER_PYTHON),,$(error Name the Python that has SimplerEnv: make test-simpler SIMPLER_PYTHON=PATH/TO/bin/python))
	$(BIN)/pytest tests/benchmarks/test_simpler_installed.py $(ARGS)

lint: .venv/.dev docs
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Built afresh, since a kept page would hide its link to a heading that has gone.
docs: .venv/.dev
	rm -rf site
	$(BIN)/sphinx-build --quiet --fail-on-warning docs site

api-page: .venv/.dev
	$(BIN)/python scripts/api_page.py

bench: .venv/.dev
	$(BIN)/python -m bench $(ARGS)

.venv/.%: pyproject.toml scripts/setup
	scripts/setup $*
	@touch $@

.guests/.installed: scripts/setup | .venv/.dev
	scripts/setup guests
	@touch $@

.venv-previous/.installed: pyproject.toml scripts/setup scripts/lowest_versions.py | .venv/.dev
	scripts/setup previous
	@touch $@
