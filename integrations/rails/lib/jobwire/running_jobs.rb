# frozen_string_literal: true

module Jobwire
  # The jobs that a worker is running, each on a thread of its own until it has been settled.
  class RunningJobs
    # How long the `ensure` clauses of killed jobs may take, in all.
    UNWIND_SECONDS = 5

    def initialize
      @threads = {}
      @mutex = Thread::Mutex.new
      @ended = Thread::ConditionVariable.new
    end

    def deliveries = @mutex.synchronize { @threads.keys }

    def start(delivery)
      # The lock keeps a quick job from being removed before it has been added.
      @mutex.synchronize { @threads[delivery] = Thread.new { run(delivery) } }
    end

    # Waits up to `seconds` for fewer than `limit` to be running, and returns how many fewer are.
    def wait_for_room(limit, seconds)
      @mutex.synchronize do
        @ended.wait(@mutex, seconds) if @threads.size >= limit
        limit - @threads.size
      end
    end

    # Returns the deliveries that it has cut short.
    def kill
      threads = @mutex.synchronize { @threads.dup }
      threads.each_value(&:kill)
      threads.each_value { |thread| thread.join(UNWIND_SECONDS.fdiv(threads.size)) }
      threads.keys
    end

    private

    def run(delivery)
      Execution.new(delivery).run
    ensure
      @mutex.synchronize do
        @threads.delete(delivery)
        @ended.signal
      end
    end
  end
end
