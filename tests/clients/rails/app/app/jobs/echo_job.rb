# frozen_string_literal: true

# Notes its arguments as Ruby sees them, and how it is being run.
class EchoJob < ApplicationJob
  def perform(*values, **options)
    note(values.map(&:inspect), options.inspect, provider_job_id, Rails.application.executor.active?)
  end
end
