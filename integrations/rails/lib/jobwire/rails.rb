# frozen_string_literal: true

# What Bundler loads for `gem 'jobwire-rails'`.

require 'active_job'
require 'active_support/fork_tracker'
require 'json'
require 'pg'

require_relative 'config'
require_relative 'connection'
require_relative 'delivery'
require_relative 'execution'
require_relative 'insert'
require_relative 'job_options'
require_relative 'pool'
require_relative 'retry'
require_relative 'running_jobs'
require_relative 'worker'
require_relative '../active_job/queue_adapters/jobwire_adapter'

# The settings and the connections of this process.
module Jobwire
  CONFIG = Config.new
  POOL = Pool.new(CONFIG)
end

ActiveSupport::ForkTracker.after_fork { Jobwire::POOL.leave_to_parent }
ActiveSupport.on_load(:active_job) do
  ActiveJob::Base.include(Jobwire::JobOptions)
  ActiveJob::Base.extend(Jobwire::JobOptions::ClassMethods)
end

require_relative 'railtie'
