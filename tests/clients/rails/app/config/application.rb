# frozen_string_literal: true

require 'bundler/setup'
require 'rails'
require 'active_job/railtie'
require 'active_record/railtie'

Bundler.require

module Shop
  # Rails' defaults, and the adapter.
  class Application < Rails::Application
    config.load_defaults Rails::VERSION::STRING.to_f
    config.eager_load = Rails.env.production?
    config.cache_classes = Rails.env.production?

    config.active_job.queue_adapter = :jobwire
    config.jobwire.outbox = ENV.key?('USE_OUTBOX')
  end
end
