# frozen_string_literal: true

# Raises the named errors, one on each run, and then succeeds.
class FlakyJob < ApplicationJob
  retry_on IOError, attempts: 3, wait: 0
  retry_on KeyError, attempts: 30, wait: 0
  retry_on RangeError, wait: 1.hour, jitter: 0, queue: :slow, priority: 9
  discard_on ZeroDivisionError

  def perform(name, errors)
    note(name, executions)
    error = errors[executions - 1]
    raise error.constantize, "run #{executions} \0\xFF" if error
  end
end
