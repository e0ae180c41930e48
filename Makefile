BIN := .venv/bin

.PHONY: demo test test-slow lint bench

demo: .venv/.demo
	$(BIN)/quickroll eval --policy.type=expert --env.type=metaworld \
		--env.task=reach-v3,drawer-open-v3,pick-place-v3,peg-insert-side-v3 \
		--eval.n_episodes=10 --eval.n_videos=2 --output_dir=outputs/demo
	@echo "Watch:   outputs/demo/videos/pick-place-v3_0/eval_episode_0.mp4"

test: lint
	$(BIN)/pytest --numprocesses=2 --dist=loadfile $(ARGS)

test-slow: .venv/.dev
	$(BIN)/pytest -m slow $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev
	$(BIN)/python -m bench $(ARGS)

.venv/.%: pyproject.toml scripts/setup
	scripts/setup $*
	@touch $@
